// ConstantOfShape, Range, Trilu and OneHot.
#include "cuda/kernels/generators.h"

#include "cuda/lowering/copy.h"
#include "ops/indexing.h"

namespace tiercel::cuda {
namespace {

void queue_constant(KernelContext& context, CudaStream& stream) {
  const Operand& output = context.output();
  const auto* value = context.attributes.find<Tensor>("value");
  launch_fill(stream.queue(), output.data, output.byte_size(),
              make_filler(output.dtype, value != nullptr ? Operand::of(*value).data : nullptr));
}

void queue_range(KernelContext& context, CudaStream& stream) {
  const Operand& output = context.output();
  launch_progression(stream.queue(), output.size(),
                     {.dtype = output.dtype,
                      .output = output.data,
                      .real_start = context.values<double>(0)[0],
                      .real_step = context.values<double>(2)[0],
                      .integer_start = context.values<int64_t>(0)[0],
                      .integer_step = context.values<int64_t>(2)[0]});
}

void queue_trilu(KernelContext& context, CudaStream& stream) {
  const Operand& input = context.input(0);
  launch_triangle(stream.queue(), input.size(),
                  {.input = input.data,
                   .output = context.output().data,
                   .element_bytes = static_cast<int>(element_size(input.dtype)),
                   .rows = Divisor(input.shape[input.shape.size() - 2]),
                   .columns = Divisor(input.shape.back()),
                   .diagonal = context.has(1) ? context.values<int64_t>(1)[0] : 0,
                   .is_upper = context.attributes.flag("upper", true)});
}

void queue_one_hot(KernelContext& context, CudaStream& stream) {
  const Operand& output = context.output();
  const AroundAxis shape = around_axis(
      output.shape, normalize_axis(context.attributes.integer("axis", -1), output.shape.size()));
  launch_one_hot(stream.queue(), output.size(),
                 {.indices = indices_of(context.input(0)),
                  .output = output.data,
                  .element_bytes = static_cast<int>(element_size(output.dtype)),
                  .depth = Divisor(shape.length),
                  .inner = Divisor(shape.inner),
                  .counts_back = !context.attributes.flag(kNoNegativeIndices),
                  .off = make_filler(output.dtype, context.input(2).at(0)),
                  .on = make_filler(output.dtype, context.input(2).at(1))});
}

bool supports(const Graph& graph, const Node& node) {
  const Type& output = graph.type(node.outputs[0]);
  if (node.op == "Range") {
    return is_index(output) || output.dtype == DType::kInt16 || output.dtype == DType::kFloat32 ||
           output.dtype == DType::kFloat64;
  }
  return (node.op == "ConstantOfShape" || node.op == "Trilu" ||
          (node.op == "OneHot" && is_index(graph.type(node.inputs[0])))) &&
         is_movable(output);
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  if (request.node.op == "ConstantOfShape") {
    return make_function_kernel("fill", queue_constant);
  }
  if (request.node.op == "Range") {
    return make_function_kernel("range", queue_range);
  }
  return request.node.op == "Trilu" ? make_function_kernel("triangle", queue_trilu)
                                    : make_function_kernel("one hot", queue_one_hot);
}

}  // namespace

Lowering generator_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
