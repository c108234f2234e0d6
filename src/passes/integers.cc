// Products of dequantised tensors become integer ones, which take in the scales and biases after
// them. That serves QDQ models and dynamically quantised ones alike.
#include "passes/integers.h"

#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantized/byte_operators.h"
#include "ops/quantized/integer_inputs.h"
#include "ops/quantized/quantize.h"
#include "ops/window.h"
#include "passes/passes.h"

namespace tiercel {
namespace {

using namespace pattern;

/// Up to this many products of bytes, a sum cannot wrap.
constexpr int64_t kMaxDepth = std::numeric_limits<int32_t>::max() / (255 * 255);

/// The node that dequantises constant bytes to `value`, with one scale or with one for each
/// position on `axis`. Null too if the sums along the other axes could wrap.
const Node* weight_dequantizer_of(const Graph& graph, ValueId value, size_t axis) {
  const Node* node = dequantizer_of(graph, value);
  node = node != nullptr ? node : graph.producer(value, "DequantizeLinear");
  const auto is_constant = [&](ValueId id) { return graph.constant(id) != nullptr; };
  if (node == nullptr || !std::ranges::all_of(node->inputs, is_constant) ||
      !holds_bytes(graph.type(node->inputs[0])) ||
      graph.type(node->inputs[1]).dtype != DType::kFloat32) {
    return nullptr;
  }
  const Tensor& weights = *graph.constant(node->inputs[0]);
  const bool is_by_axis =
      node->op == kDequantizeTensorOp ||
      (node->attributes.integer("block_size", 0) == 0 && graph.type(node->inputs[1]).has_rank(1) &&
       graph.constant(node->inputs[1])->size() > 1 &&
       normalize_axis(node->attributes.integer("axis", 1), weights.shape().size()) == axis);
  const auto size = static_cast<int64_t>(weights.size());
  return is_by_axis && size > 0 && size / weights.shape()[axis] <= kMaxDepth ? node : nullptr;
}

/// In the order of kIntegerInputs.
std::vector<ValueId> product_inputs(const Node& input, const Node& weights) {
  return {input.inputs[0],  weights.inputs[0], input.input(2),
          weights.input(2), input.inputs[1],   weights.inputs[1]};
}

Replacement convolve_in_integers(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& conv = match.root();
  const Node* input = dequantizer_of(graph, conv.inputs[kConvImage]);
  const Node* weights = weight_dequantizer_of(graph, conv.inputs[kConvWeights], 0);
  if (input == nullptr || weights == nullptr) {
    return std::nullopt;
  }
  std::vector<ValueId> inputs = product_inputs(*input, *weights);
  inputs.push_back(conv.input(kConvBias));
  return builder.add("ConvInteger", inputs, conv.attributes);
}

Replacement multiply_in_integers(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& product = match.root();
  ValueId matrix = product.inputs[1];
  if (!graph.type(matrix).has_rank(2)) {
    return std::nullopt;
  }
  bool is_transposed = product.attributes.flag(kTransposeB);
  if (const Node* transpose = graph.producer(matrix, "Transpose")) {
    is_transposed = is_transposed != (permutation(transpose->attributes, 2)[0] == 1);
    matrix = transpose->inputs[0];
  }
  const Node* input = dequantizer_of(graph, product.inputs[0]);
  const Node* weights = weight_dequantizer_of(graph, matrix, is_transposed ? 0 : 1);
  if (input == nullptr || weights == nullptr) {
    return std::nullopt;
  }
  std::vector<ValueId> inputs = product_inputs(*input, *weights);
  if (is_transposed) {
    inputs[kIntegerInputs.weights] = builder.add("Transpose", {weights->inputs[0]});
  }
  return builder.add("MatMulInteger", inputs);
}

/// Whether `value` has one element for each column or output channel of the product, and is
/// broadcast along its other axes.
bool is_by_column(const Graph& graph, const Node& node, ValueId value) {
  const Dims& whole = *graph.type(node.outputs[0]).shape;
  const Dims& shape = *graph.type(value).shape;
  const size_t from_end = node.op == "ConvInteger" ? whole.size() - 1 : 1;
  return all_numbers(shape) && shape.size() >= from_end &&
         shape[shape.size() - from_end] == whole[whole.size() - from_end] &&
         product(shape) == shape[shape.size() - from_end];
}

/// Gives the matched product the matched parameter as its input `index`.
Replacement give_parameter(const Match& match, Builder& builder, size_t index) {
  const Graph& graph = builder.graph();
  Node node = match.node("product");
  const Type& type = graph.type(match["parameter"]);
  if (type.dtype != DType::kFloat32 || !type.shape || node.input(index) != kAbsent ||
      (node.op == "MatMulInteger" && !graph.type(node.inputs[1]).has_rank(2))) {
    return std::nullopt;
  }
  const bool is_one_scale = index == kIntegerInputs.weight_scale && product(*type.shape) == 1;
  if (!is_one_scale && !is_by_column(graph, node, match["parameter"])) {
    return std::nullopt;
  }
  node.set_input(index, type.has_rank(1)
                            ? match["parameter"]
                            : builder.add("Reshape", {match["parameter"], builder.integers({-1})}));
  return builder.add_node(std::move(node), 1).front();
}

Replacement fuse_scale(const Match& match, Builder& builder) {
  return give_parameter(match, builder, kIntegerInputs.weight_scale);
}

Replacement fuse_bias(const Match& match, Builder& builder) {
  return give_parameter(match, builder, kIntegerInputs.real_bias);
}

Replacement max_pool_in_floats(const Match& match, Builder& builder) {
  const Type& type = builder.graph().type(match["x"]);
  if (!holds_bytes(type)) {
    return std::nullopt;
  }
  const ValueId one = builder.scalar(1, DType::kFloat32);
  const ValueId pooled = builder.add(
      "MaxPool", {builder.add(kDequantizeTensorOp, {match["x"], one})}, match.root().attributes);
  return builder.add(kQuantizeTensorOp, {pooled, one, builder.scalar(0, type.dtype)});
}

bool has_quantized_activations(const Graph& graph) {
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_count()); ++id) {
    const Node& node = graph.node(id);
    if (node.op == "MatMulInteger" || node.op == "ConvInteger" ||
        (node.op == kDequantizeTensorOp && graph.constant(node.inputs[0]) == nullptr)) {
      return true;
    }
  }
  return false;
}

}  // namespace

const Node* dequantizer_of(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value, kDequantizeTensorOp);
  return node != nullptr && converts_bytes(graph, *node) ? node : nullptr;
}

void pool_bytes_in_floats(Graph& graph) {
  apply_rules(graph, std::array{Rule{op("MaxPool", {any("x")}), max_pool_in_floats}});
}

void compute_in_integers(Graph& graph) {
  if (!has_quantized_activations(graph)) {
    return;
  }
  fold_constants(graph, ByteWeights::kKeep);
  simplify(graph);
  const Pattern product = one_of({"ConvInteger", "MatMulInteger"}).as("product");
  const std::array rules{
      Rule{op("Conv"), convolve_in_integers},
      Rule{op("MatMul"), multiply_in_integers},
      Rule{op("Cast", {product}) * any("parameter"), fuse_scale},
      Rule{product + any("parameter"), fuse_bias},
      Rule{op(kQuantizeTensorOp), stay_in_bytes},
  };
  apply_rules(graph, rules);
}

}  // namespace tiercel
