// Running totals along an axis: CumSum, CumProd and LogCumSumExp.
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "ops/elementwise.h"
#include "ops/fold_axes.h"
#include "ops/lines.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_cumulative(ShapeContext& context) {
  context.output().shape = context.shape(0);
  context.require_rank_at_least(0, 1);
  context.require_one_element(1);
  if (const std::optional<Sizes> axis = context.numbers(1)) {
    normalize_axis((*axis)[0], context.shape(0).size());
  }
}

void infer_log_sums(ShapeContext& context) {
  context.require_float(0);
  infer_cumulative(context);
}

struct LogOfSum {
  double operator()(double a, double b) const {
    const double high = larger(a, b);
    return std::isfinite(high) ? high + std::log1p(std::exp(-std::fabs(a - b))) : high;
  }
};

template <class T, class Operation, class Running = Wrapping<Total<T>>>
void accumulate(KernelContext& context, std::type_identity_t<Running> start) {
  const Sizes& sizes = context.input(0).shape;
  const AroundAxis shape =
      around_axis(sizes, normalize_axis(context.values<int64_t>(1)[0], sizes.size()));
  const bool exclusive = context.attributes.flag("exclusive");
  const bool reverse = context.attributes.flag("reverse");
  const int64_t step = reverse ? -shape.inner : shape.inner;
  const T* values = context.read<T>(0);
  T* result = context.stage<T>();
  const auto advance = [=](Running& total, int64_t index) {
    const Running before = total;
    total = Operation{}(before, static_cast<Running>(values[index]));
    result[index] = static_cast<T>(exclusive ? before : total);
  };
  for_each_bundle(context.pool, shape, [&](const Bundle& bundle) {
    const int64_t first = bundle.offset + (reverse ? (shape.length - 1) * shape.inner : 0);
    if (bundle.count == 1) {
      Running total = start;  // A lone total stays in a register.
      for (int64_t position = 0; position < shape.length; ++position) {
        advance(total, first + position * step);
      }
      return;
    }
    std::array<Running, kMaxBundle> totals;
    std::fill_n(totals.begin(), bundle.count, start);
    for (int64_t position = 0; position < shape.length; ++position) {
      for (int64_t i = 0; i < bundle.count; ++i) {
        advance(totals[i], first + position * step + i);
      }
    }
  });
  context.commit(result);
}

template <class Operation, int kStart>
void run_cumulative(KernelContext& context) {
  with_compute_type(context.input(0).dtype,
                    [&]<class T>(T) { accumulate<T, Operation>(context, kStart); });
}

void run_log_sums(KernelContext& context) {
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    accumulate<T, LogOfSum>(context, -std::numeric_limits<double>::infinity());
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"CumProd", {2, 2}, infer_cumulative, run_cumulative<std::multiplies<>, 1>, 0, 1},
    {"CumSum", {2, 2}, infer_cumulative, run_cumulative<std::plus<>, 0>, 0, 1},
    {"LogCumSumExp", {2, 2}, infer_log_sums, run_log_sums, 0, 1},
});

}  // namespace

std::span<const OpDef> cumulative_ops() { return kOps; }

}  // namespace tiercel
