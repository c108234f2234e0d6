// Operators that fold axes away: the Reduce family, ArgMax and ArgMin.
#include <limits>

#include "ops/elementwise.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

Sizes reduced_axes(const Attributes& attributes, const Sizes& given, size_t rank) {
  return given.empty() && !attributes.flag("noop_with_empty_axes") ? all_axes(rank)
                                                                   : normalize_axes(given, rank);
}

Dims reduced_shape(const ShapeContext& context, const Sizes& axes) {
  const Dims& input = context.shape(0);
  const bool keeps_axes = context.attributes.flag("keepdims", true);
  Dims shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!contains(axes, axis) || keeps_axes) {
      shape.push_back(contains(axes, axis) ? 1 : input[axis]);
    }
  }
  return shape;
}

void infer_reduce(ShapeContext& context) {
  const size_t rank = context.shape(0).size();
  if (const std::optional<Sizes> given = context.has(1) ? context.numbers(1) : Sizes{}) {
    context.output().shape = reduced_shape(context, reduced_axes(context.attributes, *given, rank));
  } else if (context.attributes.flag("keepdims", true)) {
    context.output().shape = context.late_dims(rank);
  }
}

enum class Fold { kSum, kMean, kProduct, kMax, kMin };

/// The maximum (or minimum) of no elements of `dtype`.
template <class T>
T extreme_of_nothing(DType dtype, bool is_maximum) {
  const T infinity = std::numeric_limits<T>::infinity();
  if (dtype == DType::kBool || is_float(dtype)) {
    return is_float(dtype) ? (is_maximum ? -infinity : infinity) : static_cast<T>(!is_maximum);
  }
  const double bound = (is_maximum ? -1 : 1) * std::numeric_limits<double>::infinity();
  uint64_t element = 0;
  convert(DType::kFloat64, &bound, dtype, &element, 1);
  return element_as<T>(dtype, &element);
}

template <Fold kFold, class T>
T combine(T a, T b) {
  if constexpr (kFold == Fold::kMax || kFold == Fold::kMin) {
    return kFold == Fold::kMax ? larger(a, b) : smaller(a, b);
  } else {
    const auto left = static_cast<Wrapping<T>>(a);
    const auto right = static_cast<Wrapping<T>>(b);
    return static_cast<T>(kFold == Fold::kProduct ? left * right : left + right);
  }
}

template <Fold kFold, class T>
void reduce(KernelContext& context) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  const Operand& input = context.input(0);
  const size_t rank = input.shape.size();
  Operand kept{.shape = input.shape};
  for (const int64_t axis : reduced_axes(context.attributes, context.values<int64_t>(1), rank)) {
    kept.shape[axis] = 1;
  }
  const int64_t count = kept.size();
  const T* values = context.read<T>(0);
  auto* totals = context.stage<Total>();
  std::fill_n(totals, count,
              kFold >= Fold::kMax ? extreme_of_nothing<Total>(input.dtype, kFold == Fold::kMax)
                                  : static_cast<Total>(kFold == Fold::kProduct));
  const LoopNest nest(input.shape, std::array{input.strides(), kept.broadcast_strides(rank)});
  nest.run(ThreadPool::serial(), 4096, [&](const LoopNest::Block& block) {
    const int64_t step = nest.column_strides()[1];
    for (int64_t row = 0; row < block.rows; ++row) {
      const T* from = values + block.offsets[0] + row * nest.row_strides()[0];
      Total* to = totals + block.offsets[1] + row * nest.row_strides()[1];
      for (int64_t i = 0; i < block.columns; ++i) {
        to[i * step] = combine<kFold, Total>(to[i * step], from[i]);
      }
    }
  });
  const int64_t folded = input.size() / count;
  if (kFold == Fold::kMean && (folded > 0 || std::is_floating_point_v<T>)) {
    for (int64_t i = 0; i < count; ++i) {
      totals[i] /= static_cast<Total>(folded);
    }
  }
  context.commit(totals);
}

template <Fold kFold>
void run_reduce(KernelContext& context) {
  with_compute_type(context.input(0).dtype, [&]<class T>(T) { reduce<kFold, T>(context); });
}

void infer_arg_extreme(ShapeContext& context) {
  context.output().dtype = DType::kInt64;
  if (context.type(0).shape) {
    const Dims& input = context.shape(0);
    const size_t axis = normalize_axis(context.attributes.integer("axis", 0), input.size());
    require(may_be_at_least(input[axis], 1), "axis {} of the shape {} is empty", axis, input);
    context.output().shape = reduced_shape(context, {static_cast<int64_t>(axis)});
  }
}

template <bool kLargest>
void run_arg_extreme(KernelContext& context) {
  const Operand& input = context.input(0);
  const AroundAxis shape = around_axis(
      input.shape, normalize_axis(context.attributes.integer("axis", 0), input.shape.size()));
  const bool takes_last = context.attributes.flag("select_last_index");
  with_compute_type(input.dtype, [&]<class T>(T) {
    const T* values = context.read<T>(0);
    for (int64_t index = 0; index < shape.outer * shape.inner; ++index) {
      const T* line =
          values + index / shape.inner * shape.length * shape.inner + index % shape.inner;
      int64_t best = 0;
      for (int64_t i = 1; i < shape.length; ++i) {
        const T value = line[i * shape.inner];
        const T leader = line[best * shape.inner];
        const bool beats = kLargest ? value > leader : value < leader;
        best = beats || (takes_last && value == leader) ? i : best;
      }
      context.output().as<int64_t>()[index] = best;
    }
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"ArgMax", {1, 1}, infer_arg_extreme, run_arg_extreme<true>, kAnyRank},
    {"ArgMin", {1, 1}, infer_arg_extreme, run_arg_extreme<false>, kAnyRank},
    {"ReduceMax", {1, 2}, infer_reduce, run_reduce<Fold::kMax>, 0, 1},
    {"ReduceMean", {1, 2}, infer_reduce, run_reduce<Fold::kMean>, 0, 1},
    {"ReduceMin", {1, 2}, infer_reduce, run_reduce<Fold::kMin>, 0, 1},
    {"ReduceProd", {1, 2}, infer_reduce, run_reduce<Fold::kProduct>, 0, 1},
    {"ReduceSum", {1, 2}, infer_reduce, run_reduce<Fold::kSum>, 0, 1},
});

}  // namespace

std::span<const OpDef> reduce_ops() { return kOps; }

}  // namespace tiercel
