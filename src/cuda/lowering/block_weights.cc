// MatMulNBits and GatherBlockQuantized, whose weights stay as narrow on the GPU as in the file. Few
// rows multiply them as they are. For more, a slab of columns at a time is expanded for cuBLASLt.
#include "cuda/kernels/block_weights.h"

#include "cuda/cublas/product.h"
#include "cuda/lowering/copy.h"
#include "ops/activation.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/quantized/block_matmul.h"

namespace tiercel::cuda {
namespace {

/// Bounds the scratch memory, and is still enough work to fill a GPU.
constexpr int64_t kSlabWeights = int64_t{1} << 24;
/// Few columns of weights must not call for sums of any size either.
constexpr int64_t kSlabColumns = int64_t{1} << 14;

enum GatherInput : size_t { kTable, kIndices, kScales, kZeroPoints };

Reals reals_of(const KernelContext& context, size_t input) {
  return context.has(input) ? Reals{context.input(input).data, context.input(input).dtype}
                            : Reals{};
}

BlockLines columns_of(const KernelContext& context, const BlockMatrix& matrix) {
  BlockLines lines{.numbers = context.input(1).as<uint8_t>(),
                   .bits = static_cast<uint32_t>(matrix.bits),
                   .sign = 0,
                   .stride = matrix.blocks() * matrix.block,
                   .block = Divisor(matrix.block),
                   .blocks = matrix.blocks(),
                   .scales = reals_of(context, kBlockScales),
                   .default_zero = static_cast<float>(matrix.middle())};
  if (context.has(kBlockZeroPoints) && context.input(kBlockZeroPoints).dtype == DType::kUint8) {
    lines.packed_zeros = context.input(kBlockZeroPoints).as<uint8_t>();
    lines.zero_stride = matrix.zero_point_bytes() * 8 / matrix.bits;
  } else {
    lines.real_zeros = reals_of(context, kBlockZeroPoints);
  }
  return lines;
}

BlockProduct product_of(const KernelContext& context) {
  const BlockMatrix matrix = BlockMatrix::of(context.attributes);
  return {.dtype = context.output().dtype,
          .rows = static_cast<uint32_t>(context.output().size() / matrix.columns),
          // Empty weights stand for zeros.
          .depth = static_cast<uint32_t>(context.input(1).size() > 0 ? matrix.depth : 0),
          .columns = static_cast<uint32_t>(matrix.columns),
          .left = context.input(0).data,
          .weights = columns_of(context, matrix),
          .bias = reals_of(context, kMatMulBias),
          .addend = reals_of(context, kMatMulAddend),
          .activation = fused_activation(context.attributes),
          .output = context.output().data};
}

/// All slabs have this many columns, so that one plan serves them. The last may repeat some.
uint32_t slab_columns(const BlockProduct& product) {
  const int64_t most =
      std::clamp<int64_t>(kSlabWeights / std::max(product.depth, 1U), 1, kSlabColumns);
  const int64_t even = ceil_div(product.columns, ceil_div(product.columns, most));
  return static_cast<uint32_t>(std::min<int64_t>(
      even >= kFastRowUnit ? round_up(even, kFastRowUnit) : even, product.columns));
}

class BlockProductKernel final : public CudaKernel {
 public:
  explicit BlockProductKernel(bool allow_tf32) : allow_tf32_(allow_tf32) {}

  std::string_view name() const override { return "block_matmul"; }

 private:
  void prepare(KernelContext& context, CudaStream& stream) const override {
    const BlockProduct product = product_of(context);
    if (product.rows > kFewRows) {
      const ProductShape shape{product.dtype, product.rows, product.depth, slab_columns(product),
                               true};
      context.state<std::shared_ptr<Product>>() =
          Product::find(stream, {shape, {}, allow_tf32_}, {});
    }
  }

  void queue(KernelContext& context, CudaStream& stream) const override {
    const BlockProduct product = product_of(context);
    if (product.rows <= kFewRows) {
      launch_block_product(stream.queue(), product);
      return;
    }
    Product& library = *context.state<std::shared_ptr<Product>>();
    const uint32_t columns = slab_columns(product);
    const int64_t slab_bytes = columns * element_size(product.dtype);
    std::byte* weights = stream.scratch(std::max(product.depth, 1U) * slab_bytes);
    void* sums =
        columns == product.columns ? product.output : stream.scratch(product.rows * slab_bytes);
    std::byte* workspace = stream.scratch(library.workspace_bytes());
    const bool is_done = sums == product.output && product.bias.data == nullptr &&
                         product.addend.data == nullptr && product.activation.is_identity();
    for (uint32_t next = 0; next < product.columns; next += columns) {
      const uint32_t first = std::min(next, product.columns - columns);
      launch_expand_slab(stream.queue(), product, {first, columns, weights});
      // With nothing fused, a product that was refused falls back to our own kernel.
      while (!library.try_queue(stream.queue(), {{product.left, weights, sums}}, workspace)) {
      }
      if (!is_done) {
        launch_finish_slab(stream.queue(), product, {first, columns, sums});
      }
    }
  }

  bool allow_tf32_;
};

BlockLines table_of(const KernelContext& context) {
  const Operand& data = context.input(kTable);
  const auto bits = static_cast<uint32_t>(context.attributes.integer("bits", 4));
  const uint32_t middle = 1U << (bits - 1);
  const int64_t length = context.output().shape.back();
  BlockLines table{
      .numbers = data.as<uint8_t>(),
      .bits = bits,
      .sign = data.dtype == DType::kInt4 ? middle : 0,
      .stride = length,
      .block = Divisor(std::min(context.attributes.integer("block_size", 128), length)),
      .blocks = context.input(kScales).shape.back(),
      .scales = reals_of(context, kScales),
      .default_zero = static_cast<float>(data.dtype == DType::kUint4 ? 0 : middle)};
  if (context.has(kZeroPoints)) {
    table.packed_zeros = context.input(kZeroPoints).as<uint8_t>();
    table.zero_stride = context.input(kZeroPoints).shape.back() * bit_width(data.dtype) / bits;
  }
  return table;
}

class BlockGatherKernel final : public CudaKernel {
 public:
  explicit BlockGatherKernel(const Node& node) : site_{node.origin.text, describe_bad_index} {}

  std::string_view name() const override { return "block_gather"; }

 private:
  void queue(KernelContext& context, CudaStream& stream) const override {
    const Sizes& shape = context.input(kTable).shape;
    const Operand& output = context.output();
    const bool checks_indices = context.attributes.flag(kChecksIndices);
    launch_block_gather(
        stream.queue(),
        {.table = table_of(context),
         .slices = shape[0],
         .lines_per_slice = Divisor(element_count(shape.slice(1, shape.size() - 1))),
         .line_length = Divisor(output.shape.back()),
         .indices = indices_of(context.input(kIndices)),
         .output = output.data,
         .output_size = static_cast<uint32_t>(output.size()),
         .reporter = checks_indices ? stream.reporter(site_) : FaultReporter{}});
  }

  FaultSite site_;
};

/// Whether it picks rows of integers whose blocks run along the last axis, as an embedding does.
bool is_lookup_of_rows(const Graph& graph, const Node& node) {
  const Type& data = graph.type(node.inputs[kTable]);
  const int64_t rank = data.shape ? std::ssize(*data.shape) : 0;
  const int64_t gathered = node.attributes.integer("gather_axis", 0);
  const int64_t blocked = node.attributes.integer("quantize_axis", 1);
  return is_integer(data.dtype) && rank >= 2 && (gathered == 0 || gathered == -rank) &&
         (blocked == -1 || blocked == rank - 1);
}

bool supports(const Graph& graph, const Node& node) {
  const auto is_readable = [&](ValueId id) {
    return id == kAbsent || !is_float(graph.type(id).dtype) || is_gpu_float(graph.type(id).dtype);
  };
  const bool has_kernel = (node.op == kBlockMatMulOp && node.input(kBlockIndices) == kAbsent) ||
                          (node.op == kBlockGatherOp && is_lookup_of_rows(graph, node));
  return has_kernel && std::ranges::all_of(node.inputs, is_readable);
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  if (request.node.op == kBlockGatherOp) {
    return std::make_unique<BlockGatherKernel>(request.node);
  }
  return std::make_unique<BlockProductKernel>(request.options.allow_tf32);
}

}  // namespace

Lowering block_weights_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
