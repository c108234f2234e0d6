// The Reduce family of operators, which fold axes away.
#include "ops/reduce.h"

#include <cmath>
#include <limits>

#include "ops/fold_axes.h"
#include "ops/op_def.h"
#include "ops/size_magnitude.h"

namespace tiercel {
namespace {

void infer_reduce(ShapeContext& context) {
  const size_t rank = context.shape(0).size();
  if (const std::optional<Sizes> given = context.has(1) ? context.numbers(1) : Sizes{}) {
    context.output().shape = reduced_shape(context, reduced_axes(context.attributes, *given, rank));
  } else if (context.attributes.flag("keepdims", true)) {
    context.output().shape = context.late_dims(rank);
  }
}

/// Exporters count elements by the product of some sizes.
void infer_product(ShapeContext& context) {
  infer_reduce(context);
  Type& output = context.output();
  const std::optional<Dims> factors = context.contents(0);
  if (!factors || !output.shape || !all_numbers(*output.shape) || product(*output.shape) != 1 ||
      (output.dtype != DType::kInt32 && output.dtype != DType::kInt64)) {
    return;
  }
  Dim total = 1;
  for (const Dim factor : *factors) {
    // What fits 32 bits twice cannot overflow.
    if (!is_modest(factor, DType::kInt32)) {
      return;
    }
    total = total * factor;
    if (!is_modest(total, DType::kInt32)) {
      return;
    }
  }
  output.contents = Dims{total};
}

/// What is done to each total.
enum class Finish { kNothing, kMean, kRoot, kLogarithm };

/// The total of no elements. Converting an infinity to an integer gives the end of its range.
double total_of_nothing(Fold fold, Finish finish, DType dtype) {
  const double infinity = std::numeric_limits<double>::infinity();
  if (fold == Fold::kMax || fold == Fold::kLogSumExp || finish == Finish::kLogarithm) {
    return dtype == DType::kBool ? 0 : -infinity;
  }
  if (finish == Finish::kMean) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  return fold == Fold::kMin ? infinity : static_cast<double>(fold == Fold::kProduct);
}

void fill_output(KernelContext& context, double value) {
  const Operand& output = context.output();
  with_word_type(element_size(output.dtype), [&]<class Word>(Word word) {
    convert(DType::kFloat64, &value, output.dtype, &word, 1);
    std::fill_n(output.as<Word>(), output.size(), word);
  });
}

template <class T>
void finish_totals(Finish finish, std::span<T> totals, int64_t folded) {
  for (T& total : totals) {
    if (finish == Finish::kMean) {
      total /= static_cast<T>(folded);
    } else if constexpr (std::is_floating_point_v<T>) {
      total = finish == Finish::kRoot ? std::sqrt(total) : std::log(total);
    }
  }
}

void reduce(KernelContext& context, Fold fold, Finish finish) {
  const Operand& input = context.input(0);
  if (input.size() == 0) {
    fill_output(context, total_of_nothing(fold, finish, input.dtype));
    return;
  }
  const Sizes axes =
      reduced_axes(context.attributes, context.values<int64_t>(1), input.shape.size());
  const bool needs_reals =
      fold == Fold::kLogSumExp || finish == Finish::kRoot || finish == Finish::kLogarithm;
  const bool is_real = is_float(compute_dtype(input.dtype));
  with_compute_type(needs_reals && !is_real ? DType::kFloat64 : input.dtype, [&]<class T>(T) {
    const int64_t count = context.output().size();
    auto* totals = context.stage<Total<T>>();
    fold_axes(context, fold, {dtype_of<T>(), context.read<T>(0), input.shape}, axes, totals);
    if (finish != Finish::kNothing) {
      finish_totals(finish, std::span(totals, count), input.size() / count);
    }
    context.commit(totals);
  });
}

template <Fold kFold, Finish kFinish = Finish::kNothing>
constexpr OpDef reduction(std::string_view name) {
  const KernelFunction run = [](KernelContext& context) { reduce(context, kFold, kFinish); };
  return {name, {1, 2}, kFold == Fold::kProduct ? infer_product : infer_reduce, run, 0, 1};
}

constexpr auto kOps = std::to_array<OpDef>({
    reduction<Fold::kSumOfMagnitudes>("ReduceL1"),
    reduction<Fold::kSumOfSquares, Finish::kRoot>("ReduceL2"),
    reduction<Fold::kSum, Finish::kLogarithm>("ReduceLogSum"),
    reduction<Fold::kLogSumExp>("ReduceLogSumExp"),
    reduction<Fold::kMax>("ReduceMax"),
    reduction<Fold::kSum, Finish::kMean>("ReduceMean"),
    reduction<Fold::kMin>("ReduceMin"),
    reduction<Fold::kProduct>("ReduceProd"),
    reduction<Fold::kSum>("ReduceSum"),
    reduction<Fold::kSumOfSquares>("ReduceSumSquare"),
});

}  // namespace

Sizes reduced_axes(const Attributes& attributes, const Sizes& given, size_t rank) {
  if (given.empty() && !attributes.flag("noop_with_empty_axes")) {
    return all_axes(rank);
  }
  Sizes axes;
  for (const int64_t axis : given) {
    axes.push_back(static_cast<int64_t>(normalize_axis(axis, rank)));
  }
  return axes;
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

std::span<const OpDef> reduce_ops() { return kOps; }

}  // namespace tiercel
