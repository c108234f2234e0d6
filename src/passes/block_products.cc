// The fast product with quantised weights wants them column by column, unsigned, and in blocks
// that follow each other along the depth. Constant weights in other forms are rearranged here.
#include <map>
#include <numeric>

#include "ops/matmul.h"
#include "ops/quantized/block_matmul.h"
#include "ops/quantized/quantize.h"
#include "ops/shape_context.h"
#include "passes/pattern.h"
#include "passes/stored_weights.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

using namespace pattern;

/// Small integers in any order. Element k of a column is at `column * stride + offsets[k]`.
struct Numbers {
  const uint8_t* bytes;
  int bits;
  int64_t stride;
  Integers offsets;
  bool is_signed = false;
};

/// Adding half the range to a signed number, and to its zero point, is a flip of their top bits.
template <int kBits>
void pack_columns(const Numbers& numbers, Range columns, int64_t column_bytes, uint8_t* target) {
  constexpr int kPerByte = 8 / kBits;
  const int flip = numbers.is_signed ? 1 << (kBits - 1) : 0;
  const uint8_t* const bytes = numbers.bytes;
  const int64_t stride = numbers.stride;
  for (int64_t k = 0; k < std::ssize(numbers.offsets); k += kPerByte) {
    std::array<int64_t, kPerByte> offsets{};
    for (int i = 0; i < kPerByte; ++i) {
      offsets[i] = numbers.offsets[std::min(k + i, std::ssize(numbers.offsets) - 1)];
    }
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      int byte = 0;
#pragma GCC unroll 4
      for (int i = 0; i < kPerByte; ++i) {
        byte |= (packed_element(bytes, kBits, column * stride + offsets[i]) ^ flip) << (i * kBits);
      }
      target[column * column_bytes + k / kPerByte] = static_cast<uint8_t>(byte);
    }
  }
}

/// A constant with the given shape, whose first axis is the columns.
ValueId add_packed(Graph& graph, const Numbers& numbers, const Shape& shape) {
  // Few enough that their lines of the source and of the target stay in the level 1 cache.
  constexpr int64_t kColumnsAtOnce = 32;
  const int64_t size = element_count(shape);
  Buffer buffer;
  auto* target = reinterpret_cast<uint8_t*>(buffer.reserve(size));
  std::fill_n(target, size, 0);
  const auto pack = numbers.bits == 2   ? pack_columns<2>
                    : numbers.bits == 4 ? pack_columns<4>
                                        : pack_columns<8>;
  for (int64_t first = 0; first < shape[0]; first += kColumnsAtOnce) {
    pack(numbers, {first, std::min(first + kColumnsAtOnce, shape[0])}, size / shape[0], target);
  }
  return graph.add_constant(TensorAccess::adopt(DType::kUint8, std::move(buffer), shape));
}

ValueId add_weights(Graph& graph, const Numbers& numbers, const BlockMatrix& matrix) {
  return add_packed(graph, numbers,
                    {matrix.columns, matrix.blocks(), matrix.block / 8 * matrix.bits});
}

/// A constant matrix, or a constant that is broadcast to one, as `length` numbers for each column.
struct Layout {
  int64_t length;
  int64_t step;
  int64_t stride;

  static Layout of(const Tensor& tensor, int64_t length, int64_t columns, bool transposed) {
    if (tensor.size() == 1) {
      return {length, 0, 0};
    }
    return {length, transposed ? 1 : columns, transposed ? length : 1};
  }

  Numbers numbers(const Tensor& tensor) const {
    const DType dtype = tensor.dtype();
    Integers offsets(length);
    for (int64_t k = 0; k < length; ++k) {
      offsets[k] = k * step;
    }
    return {static_cast<const uint8_t*>(tensor.data()), bit_width(dtype), stride,
            std::move(offsets),
            dtype == DType::kInt2 || dtype == DType::kInt4 || dtype == DType::kInt8};
  }
};

ValueId add_scales(Graph& graph, const Tensor& given, const Layout& layout, int64_t columns) {
  const std::vector<float> source = to_vector<float>(given);
  std::vector<float> scales(columns * layout.length);
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t k = 0; k < layout.length; ++k) {
      scales[column * layout.length + k] = source[column * layout.stride + k * layout.step];
    }
  }
  return graph.add_constant(make_tensor(scales, {columns, layout.length}, given.dtype()));
}

/// Absent unless the weights are small integers whose scales vary along the depth by whole blocks.
std::optional<BlockMatrix> as_block_matrix(const Graph& graph, const Node& product) {
  const Tensor& weights = *graph.constant(product.inputs[1]);
  const Tensor& scales = *graph.constant(product.inputs[2]);
  const size_t depth_axis = product.attributes.flag(kTransposeB) ? 1 : 0;
  const int64_t depth = weights.shape()[depth_axis];
  // One block, as long as the chunks in which the kernels work fastest.
  int64_t block = round_up(depth, 2 * kSmallestBlock);
  if (scales.size() != 1) {
    const int64_t given = product.attributes.integer("block_size", 0);
    if ((normalize_axis(product.attributes.integer("axis", 1), 2) == depth_axis) != (given > 0)) {
      return std::nullopt;
    }
    block = given > 0 && given < depth ? given : block;
  }
  if (!is_integer(weights.dtype()) || bit_width(weights.dtype()) > 8 ||
      block % kSmallestBlock != 0 || scales.dtype() != graph.type(product.inputs[0]).dtype) {
    return std::nullopt;
  }
  return BlockMatrix{depth, weights.shape()[1 - depth_axis], block, bit_width(weights.dtype())};
}

/// The product's other form, less its first input.
std::optional<Node> as_block_product(Graph& graph, const Node& given) {
  const std::optional<BlockMatrix> matrix = as_block_matrix(graph, given);
  if (!matrix) {
    return std::nullopt;
  }
  const auto layout = [&](const Tensor& tensor, int64_t length) {
    return Layout::of(tensor, length, matrix->columns, given.attributes.flag(kTransposeB));
  };
  const Tensor& weights = *graph.constant(given.inputs[1]);
  const Tensor& scales = *graph.constant(given.inputs[2]);
  const Numbers numbers = layout(weights, matrix->depth).numbers(weights);
  Node product;
  product.op = kBlockMatMulOp;
  product.attributes = matrix->attributes();
  product.inputs = {kAbsent, add_weights(graph, numbers, *matrix)};
  product.set_input(kBlockScales,
                    add_scales(graph, scales, layout(scales, matrix->blocks()), matrix->columns));
  if (given.input(3) != kAbsent || !numbers.is_signed) {
    const Tensor zeros = given.input(3) != kAbsent
                             ? *graph.constant(given.inputs[3])
                             : make_tensor(std::vector{0}, {}, weights.dtype());
    product.set_input(kBlockZeroPoints,
                      add_packed(graph, layout(zeros, matrix->blocks()).numbers(zeros),
                                 {matrix->columns, matrix->zero_point_bytes()}));
  }
  return product;
}

/// Layers that share their weights go on sharing them.
void replace_dequantized_products(Graph& graph) {
  std::map<Integers, std::optional<Node>> forms;
  for (const NodeId id : graph.schedule()) {
    const Node& given = graph.node(id);
    if (given.op != kDequantizedMatMulOp) {
      continue;
    }
    const Integers key{given.inputs[1],
                       given.inputs[2],
                       given.input(3),
                       static_cast<int64_t>(graph.type(given.inputs[0]).dtype),
                       given.attributes.flag(kTransposeB),
                       given.attributes.integer("axis", 1),
                       given.attributes.integer("block_size", 0)};
    const auto [form, is_new] = forms.try_emplace(key);
    if (is_new) {
      form->second = as_block_product(graph, given);
    }
    if (std::optional<Node> product = form->second) {
      product->inputs[0] = given.inputs[0];
      graph.replace(given.outputs[0], Builder(graph, given.origin).add_node(*product, 1).front());
    }
  }
}

/// If each block has its usual number of members, sorting the depth brings them together.
Replacement sort_by_block(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  Node product = match.root();
  const Tensor* weights = graph.constant(product.inputs[1]);
  const Tensor* given = graph.constant(product.input(kBlockIndices));
  if (weights == nullptr || given == nullptr || weights->size() == 0) {
    return std::nullopt;
  }
  BlockMatrix matrix = BlockMatrix::of(product.attributes);
  const Integers blocks = to_vector<int64_t>(*given);
  Integers order(matrix.depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t k) { return blocks[k]; });
  for (int64_t k = 0; k < matrix.depth; ++k) {
    if (blocks[order[k]] != k / matrix.block) {
      return std::nullopt;
    }
  }
  if (!std::ranges::is_sorted(order)) {
    product.inputs[0] =
        builder.add("Gather", {product.inputs[0], builder.integers(order)}, {{"axis", -1}});
    const Numbers numbers{static_cast<const uint8_t*>(weights->data()), matrix.bits,
                          matrix.blocks() * matrix.block, order};
    product.inputs[1] = add_weights(graph, numbers, matrix);
  }
  product.inputs[kBlockIndices] = kAbsent;
  matrix.rounds_input = false;
  product.attributes = matrix.attributes();
  return builder.add_node(std::move(product), 1).front();
}

/// A Gather cannot pick elements of 4 bits, and the table would be dequantised whole in every run.
Replacement look_up_in_blocks(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& table = match.node("table");
  const Tensor& numbers = *graph.constant(table.inputs[0]);
  const Tensor& scales = *graph.constant(table.inputs[1]);
  const int64_t block = table.attributes.integer("block_size", 0);
  const bool has_four_bits = numbers.dtype() == DType::kInt4 || numbers.dtype() == DType::kUint4;
  if (!has_four_bits || block == 0 || scales.size() == 1 || !is_float(scales.dtype()) ||
      scales.dtype() == DType::kFloat64) {
    return std::nullopt;
  }
  return builder.add(kBlockGatherOp,
                     {table.inputs[0], match["indices"], table.inputs[1], table.input(2)},
                     {{"block_size", block},
                      {"gather_axis", match.root().attributes.integer("axis", 0)},
                      {"quantize_axis", table.attributes.integer("axis", 1)},
                      {std::string(kChecksIndices), 1}});
}

}  // namespace

void form_block_products(Graph& graph) {
  replace_dequantized_products(graph);
  const Pattern table =
      op("DequantizeLinear", {constant("numbers"), constant("scales")}).as("table");
  const std::array rules{
      Rule{op(kBlockMatMulOp), sort_by_block},
      Rule{op("Gather", {table, any("indices")}), look_up_in_blocks, Sharing::kAllowed},
  };
  apply_rules(graph, rules);
}

}  // namespace tiercel
