// RotaryEmbedding on the GPU.
#include "cuda/kernels/rotary_embedding.h"

#include "cuda/lowering.h"
#include "ops/heads.h"
#include "ops/rotary_embedding.h"

namespace tiercel::cuda {
namespace {

class RotaryKernel final : public CudaKernel {
 public:
  explicit RotaryKernel(const Node& node) : site_{node.origin.text, describe_bad_position} {}

  std::string_view name() const override { return "rotary embedding"; }

 private:
  void queue(KernelContext& context, CudaStream& stream) const override {
    const Operand& input = context.input(kRotaryHeads);
    const Operand& cosines = context.input(kRotaryCosines);
    const HeadLayout layout(input.shape, context.attributes.integer("num_heads", 0));
    const Sizes strides = rotary_token_strides(context);
    RotaryEmbedding embedding{.dtype = input.dtype,
                              .batch = layout.batch,
                              .heads = layout.heads,
                              .positions = layout.positions,
                              .depth = layout.depth,
                              .has_head_axis = input.shape.size() == 4,
                              .is_interleaved = context.attributes.flag("interleaved"),
                              .input = input.data,
                              .output = context.output().data,
                              .cosines = cosines.data,
                              .sines = context.input(kRotarySines).data,
                              .table_rows = cosines.shape[0],
                              .pairs = cosines.shape.back(),
                              .item_stride = strides[0],
                              .position_stride = strides[1]};
    if (context.has(kRotaryPositions)) {
      embedding.rows = context.input(kRotaryPositions).data;
      embedding.row_dtype = context.input(kRotaryPositions).dtype;
      embedding.reporter = stream.reporter(site_);
    }
    launch_rotary_embedding(stream.queue(), embedding);
  }

  FaultSite site_;
};

bool supports(const Graph& graph, const Node& node) {
  return node.op == "RotaryEmbedding" && is_gpu_float(graph.type(node.inputs[0]).dtype);
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  return std::make_unique<RotaryKernel>(request.node);
}

}  // namespace

Lowering rotary_embedding_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
