// RotaryEmbedding on the GPU, and the form that also splits a product into heads.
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

/// `strides` are those of [batch, heads, positions, depth].
HeadRows rows_of(const Operand& operand, const Sizes& strides) {
  const auto stride = [&](size_t axis) { return static_cast<uint32_t>(strides[axis]); };
  return {operand.data, {stride(0), stride(1), stride(2)}};
}

void queue_split_heads(KernelContext& context, CudaStream& stream) {
  const Operand& input = context.input(kRotaryHeads);
  const Sizes& shape = context.output().shape;
  const int64_t turned = context.attributes.integer("turned", 0);
  SplitHeads split{.dtype = input.dtype,
                   .positions = Divisor(shape[2]),
                   .depth = Divisor(shape[3]),
                   .input = rows_of(input, split_head_strides(input, shape[3])),
                   .is_interleaved = context.attributes.flag("interleaved")};
  if (context.has(kRotaryCosines)) {
    const Operand& cosines = context.input(kRotaryCosines);
    const Operand& sines = context.input(kRotarySines);
    split.cosines = rows_of(cosines, cosines.broadcast_strides(4));
    split.sines = rows_of(sines, sines.broadcast_strides(4));
    split.has_own_angles = cosines.shape.back() == turned;
  }
  for (const Operand* output : context.outputs) {
    const HeadPart part = HeadPart::of(context.attributes, split.part_count);
    split.parts[split.part_count++] = {output->data, static_cast<uint32_t>(output->size()),
                                       static_cast<uint32_t>(part.first_column),
                                       Divisor(output->shape[1]),
                                       static_cast<uint32_t>(part.is_turned ? turned / 2 : 0)};
  }
  launch_split_heads(stream.queue(), split);
}

bool supports(const Graph& graph, const Node& node) {
  return (node.op == "RotaryEmbedding" || node.op == kSplitHeadsOp) &&
         is_gpu_float(graph.type(node.inputs[0]).dtype);
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  if (request.node.op == kSplitHeadsOp) {
    return make_function_kernel("split heads", queue_split_heads);
  }
  return std::make_unique<RotaryKernel>(request.node);
}

}  // namespace

Lowering rotary_embedding_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
