// Running totals along an axis: CumSum and CumProd.
#include <array>
#include <functional>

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

template <class T, class Operation>
void accumulate(KernelContext& context) {
  using Running = Wrapping<Total<T>>;
  constexpr auto kStart = static_cast<Running>(std::is_same_v<Operation, std::multiplies<>>);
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
      Running total = kStart;  // A lone total stays in a register.
      for (int64_t position = 0; position < shape.length; ++position) {
        advance(total, first + position * step);
      }
      return;
    }
    std::array<Running, kMaxBundle> totals;
    std::fill_n(totals.begin(), bundle.count, kStart);
    for (int64_t position = 0; position < shape.length; ++position) {
      for (int64_t i = 0; i < bundle.count; ++i) {
        advance(totals[i], first + position * step + i);
      }
    }
  });
  context.commit(result);
}

template <class Operation>
void run_cumulative(KernelContext& context) {
  with_compute_type(context.input(0).dtype, [&]<class T>(T) { accumulate<T, Operation>(context); });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"CumProd", {2, 2}, infer_cumulative, run_cumulative<std::multiplies<>>, 0, 1},
    {"CumSum", {2, 2}, infer_cumulative, run_cumulative<std::plus<>>, 0, 1},
});

}  // namespace

std::span<const OpDef> cumulative_ops() { return kOps; }

}  // namespace tiercel
