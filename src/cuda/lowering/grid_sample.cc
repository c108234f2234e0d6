// GridSample of pictures with two axes.
#include "cuda/kernels/grid_sample.h"

#include "cuda/lowering.h"
#include "ops/vision/grid_sample.h"

namespace tiercel::cuda {
namespace {

using grid_sample::Mode;
using grid_sample::Padding;

void queue_grid_sample(KernelContext& context, CudaStream& stream) {
  const grid_sample::Settings settings(context.attributes);
  const Operand& picture = context.input(0);
  const Operand& grid = context.input(1);
  launch_grid_sample(stream.queue(), {.dtype = picture.dtype,
                                      .grid_dtype = grid.dtype,
                                      .picture = picture.data,
                                      .grid = grid.data,
                                      .output = context.output().data,
                                      .batch = picture.shape[0],
                                      .channels = picture.shape[1],
                                      .height = picture.shape[2],
                                      .width = picture.shape[3],
                                      .pixels = grid.shape[1] * grid.shape[2],
                                      .taps = settings.mode == Mode::kNearest  ? 1
                                              : settings.mode == Mode::kLinear ? 2
                                                                               : 4,
                                      .repeats_border = settings.padding == Padding::kBorder,
                                      .reflects = settings.padding == Padding::kReflection,
                                      .aligns_corners = settings.aligns_corners});
}

bool supports(const Graph& graph, const Node& node) {
  return node.op == "GridSample" && graph.type(node.inputs[0]).has_rank(4) &&
         is_gpu_float(graph.type(node.inputs[0]).dtype) &&
         is_gpu_float(graph.type(node.inputs[1]).dtype);
}

std::unique_ptr<Kernel> make(const KernelRequest& /*request*/) {
  return make_function_kernel("grid sample", queue_grid_sample);
}

}  // namespace

Lowering grid_sample_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
