// A value's copy in memory of its own.
#include "cuda/lowering.h"
#include "ops/movement.h"

namespace tiercel::cuda {
namespace {

bool supports(const Graph& graph, const Node& node) {
  return node.op == kCopyOp && graph.type(node.inputs[0]).dtype != DType::kString;
}

std::unique_ptr<Kernel> make(const KernelRequest& /*request*/) {
  return make_function_kernel("copy", [](KernelContext& context, CudaStream& stream) {
    transfer(&stream, context.input(0), context.output());
  });
}

}  // namespace

Lowering copy_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
