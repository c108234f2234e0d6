// The gate of a feed-forward block on the GPU.
#include "cuda/kernels/gate.h"

#include "cuda/lowering.h"
#include "ops/activation.h"
#include "ops/gate.h"

namespace tiercel::cuda {
namespace {

void queue_gate(KernelContext& context, CudaStream& stream) {
  const Operand& output = context.output();
  const int64_t columns = output.shape.back();
  launch_gate(stream.queue(),
              {output.dtype, output.size() / columns, columns, fused_activation(context.attributes),
               context.input(0).data, output.data});
}

bool supports(const Graph& graph, const Node& node) {
  return node.op == kGateOp && is_gpu_float(graph.type(node.inputs[0]).dtype);
}

std::unique_ptr<Kernel> make(const KernelRequest& /*request*/) {
  return make_function_kernel("gate", queue_gate);
}

}  // namespace

Lowering gate_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
