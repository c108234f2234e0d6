// The Reduce family, ArgMax and ArgMin, CumSum and CumProd.
#include "ops/reduce.h"

#include "cuda/kernels/reduce.h"
#include "cuda/lowering/lines.h"
#include "ops/fold_axes.h"

namespace tiercel::cuda {
namespace {

std::optional<Reduction> reduction_of(std::string_view op) {
  using enum ReduceFold;
  using enum ReduceTerm;
  using enum ReduceFinish;
  static constexpr auto kReductions = std::to_array<std::pair<std::string_view, Reduction>>({
      {"ReduceL1", {kSum, kMagnitude}},
      {"ReduceL2", {kSum, kSquare, kRoot}},
      {"ReduceLogSum", {kSum, kItself, kLogarithm}},
      {"ReduceLogSumExp", {kLogSumExp}},
      {"ReduceMax", {kMax}},
      {"ReduceMean", {kSum, kItself, kMean}},
      {"ReduceMin", {kMin}},
      {"ReduceProd", {kProduct}},
      {"ReduceSum", {kSum}},
      {"ReduceSumSquare", {kSum, kSquare}},
  });
  for (const auto& [name, reduction] : kReductions) {
    if (name == op) {
      return reduction;
    }
  }
  return std::nullopt;
}

class ReduceKernel final : public CudaKernel {
 public:
  explicit ReduceKernel(const Reduction& reduction) : reduction_(reduction) {}

  std::string_view name() const override { return "reduce"; }

 private:
  /// Each pass folds one run of neighbouring axes.
  void queue(KernelContext& context, CudaStream& stream) const override {
    const Operand& input = context.input(0);
    const Operand& output = context.output();
    const Sizes axes =
        reduced_axes(context.attributes, context.values<int64_t>(1), input.shape.size());
    Sizes shape =
        input.size() == 0 ? Sizes{output.size(), 0, 1} : alternating_shape(input.shape, axes);
    Reduction pass{reduction_.fold, reduction_.term};
    pass.count = input.size() / output.size();
    Totals source{input.dtype, input.data};
    for (bool is_last = false; !is_last; pass.term = ReduceTerm::kItself) {
      const size_t axis = longest_folded_axis(shape);
      const AroundAxis around = around_axis(shape, axis);
      shape[axis] = 1;
      is_last = shape[longest_folded_axis(shape)] == 1;
      pass.finish = is_last ? reduction_.finish : ReduceFinish::kNothing;
      const DType wide = is_folded_as_real(input.dtype) ? DType::kFloat64 : DType::kInt64;
      const Totals target =
          is_last ? totals_in(output) : Totals{wide, stream.scratch<int64_t>(element_count(shape))};
      launch_reduce(stream.queue(),
                    {source.dtype, source.values, around.outer, around.length, around.inner}, pass,
                    target, scratch_of(stream));
      source = target;
    }
  }

  Reduction reduction_;
};

template <bool kFindsMinimum>
void queue_extremes(KernelContext& context, CudaStream& stream) {
  launch_find_extremes(
      stream.queue(), lines_along(context, context.attributes.integer("axis", 0)),
      {kFindsMinimum, context.attributes.flag("select_last_index"), context.output().as<int64_t>()},
      scratch_of(stream));
}

template <bool kMultiplies>
void queue_running_totals(KernelContext& context, CudaStream& stream) {
  launch_accumulate(
      stream.queue(), lines_along(context, context.values<int64_t>(1)[0]),
      {kMultiplies, context.attributes.flag("exclusive"), context.attributes.flag("reverse")},
      totals_in(context.output()), scratch_of(stream));
}

bool takes_type(const Reduction& reduction, DType dtype) {
  if (reduction.fold == ReduceFold::kLogSumExp) {
    return is_gpu_float(dtype);
  }
  const bool needs_reals =
      reduction.finish == ReduceFinish::kRoot || reduction.finish == ReduceFinish::kLogarithm;
  return is_folded_as_real(dtype) || (is_folded_as_integer(dtype) && !needs_reals);
}

bool supports(const Graph& graph, const Node& node) {
  const bool is_other =
      node.op == "ArgMax" || node.op == "ArgMin" || node.op == "CumSum" || node.op == "CumProd";
  const std::optional<Reduction> reduction =
      is_other ? Reduction{ReduceFold::kSum} : reduction_of(node.op);
  return reduction && takes_type(*reduction, graph.type(node.inputs[0]).dtype);
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  const std::string_view op = request.node.op;
  if (const std::optional<Reduction> reduction = reduction_of(op)) {
    return std::make_unique<ReduceKernel>(*reduction);
  }
  if (op == "ArgMax" || op == "ArgMin") {
    return make_function_kernel("find_extremes",
                                op == "ArgMin" ? queue_extremes<true> : queue_extremes<false>);
  }
  return make_function_kernel(
      "accumulate", op == "CumProd" ? queue_running_totals<true> : queue_running_totals<false>);
}

}  // namespace

Lowering reduce_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
