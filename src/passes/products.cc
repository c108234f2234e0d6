#include "passes/products.h"

#include <cstring>

#include "ops/activation.h"
#include "ops/gate.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantized/block_matmul.h"
#include "ops/shape_context.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "passes/views.h"
#include "tensor/tensor_access.h"

namespace tiercel {
namespace {

using namespace pattern;

constexpr size_t kWeights = 1;

int64_t width_of(const Graph& graph, const Node& product) {
  return graph.type(product.outputs[0]).shape->back().number();
}

/// Whether one product can have the columns of both, leaving their activations aside.
bool can_merge(const Graph& graph, const Node& first, const Node& second) {
  const auto dtype_of_input = [&](const Node& node, size_t input) {
    return node.input(input) != kAbsent ? graph.type(node.inputs[input]).dtype : DType::kUndefined;
  };
  const auto have_same_dtype = [&](size_t input) {
    return dtype_of_input(first, input) == dtype_of_input(second, input);
  };
  const auto have_same = [&](std::string_view name) {
    return first.attributes.integer(name, 0) == second.attributes.integer(name, 0);
  };
  const auto depth_of = [&](const Node& node) {
    return graph.constant(node.inputs[kWeights])->size() / width_of(graph, node);
  };
  constexpr auto kLayout =
      std::to_array<std::string_view>({kTransposeB, "K", "bits", "block_size", "accuracy_level"});
  return first.op == second.op && first.inputs[0] == second.inputs[0] &&
         depth_of(first) == depth_of(second) && std::ranges::all_of(kLayout, have_same) &&
         std::ranges::all_of(std::array{kWeights, kBlockScales, kBlockZeroPoints}, have_same_dtype);
}

/// A constant's elements as one axis. They are not copied.
ValueId flattened(Builder& builder, ValueId constant) {
  Graph& graph = builder.graph();
  if (graph.type(constant).has_rank(1)) {
    return constant;
  }
  const ValueId view = builder.add("Reshape", {constant, builder.integers({-1})});
  const ValueId flat = folded(graph, view);
  graph.remove_if_unused(graph.value(view).producer);
  return flat;
}

/// Input `input` of all the products. Only a MatMul's weights have their columns interleaved.
ValueId join_inputs(Builder& builder, const std::vector<const Node*>& products, size_t input) {
  Graph& graph = builder.graph();
  const Node& first = *products.front();
  const bool is_matrix = first.op == "MatMul" && input == kWeights;
  std::vector<ValueId> parts;
  for (const Node* product : products) {
    ValueId part = product->input(input);
    if (part == kAbsent) {
      const int64_t width = width_of(graph, *product);
      part = graph.add_constant(make_tensor(std::vector<float>(width), {width}));
    } else if (input == kMatMulBias && graph.type(part).dtype != DType::kFloat32) {
      part = graph.add_constant(graph.constant(part)->to(DType::kFloat32));
    }
    parts.push_back(is_matrix ? part : flattened(builder, part));
  }
  const int64_t axis = is_matrix && !first.attributes.flag(kTransposeB) ? 1 : 0;
  return builder.add("Concat", parts, {{"axis", axis}, {std::string(kJoinsWeights), 1}});
}

/// One product with the columns of all, and no activation.
ValueId add_wide_product(Builder& builder, const std::vector<const Node*>& products) {
  Node wide = *products.front();
  wide.attributes.erase(kFusedActivation);
  for (const size_t input : {kWeights, kMatMulBias, kBlockScales, kBlockZeroPoints}) {
    if (std::ranges::any_of(products,
                            [&](const Node* node) { return node->input(input) != kAbsent; })) {
      wide.set_input(input, join_inputs(builder, products, input));
    }
  }
  if (wide.op == kBlockMatMulOp) {
    int64_t width = 0;
    for (const Node* product : products) {
      width += width_of(builder.graph(), *product);
    }
    wide.attributes.set("N", width);
  }
  return builder.add_node(std::move(wide), 1).front();
}

void replace_with_parts(Graph& graph, const std::vector<const Node*>& products) {
  Origin origin{products.front()->origin.text};
  Integers widths;
  for (const Node* product : products) {
    origin.merge(product->origin);
    widths.push_back(width_of(graph, *product));
  }
  Builder builder(graph, origin);
  Node split;
  split.op = "Split";
  split.inputs = {add_wide_product(builder, products), builder.integers(widths)};
  split.attributes.set("axis", -1);
  const std::vector<ValueId>& parts = builder.add_node(std::move(split), products.size());
  for (size_t i = 0; i < products.size(); ++i) {
    graph.replace(products[i]->outputs[0], parts[i]);
  }
}

Replacement make_gate(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& activated = match.node("gate");
  const std::optional<Activation> own = named_activation(activated.op, activated.attributes);
  const Node* gate = find_projection(graph, own ? activated.inputs[0] : match["gate"]);
  const Node* up = find_projection(graph, match["up"]);
  const DType dtype = graph.type(match["up"]).dtype;
  if (gate == nullptr || up == nullptr || sole_reader(graph, gate->outputs[0]) == nullptr ||
      gate->attributes.has(kFusedActivation) == own.has_value() ||
      up->attributes.has(kFusedActivation) || !can_merge(graph, *gate, *up) ||
      width_of(graph, *gate) != width_of(graph, *up) ||
      (dtype != DType::kFloat32 && dtype != DType::kFloat16)) {
    return std::nullopt;
  }
  Origin origin = gate->origin;
  origin.merge(up->origin);
  Builder multiplying(builder.graph(), origin);
  const Activation activation = own.value_or(fused_activation(gate->attributes));
  return builder.add(kGateOp, {add_wide_product(multiplying, {gate, up})},
                     {{std::string(kFusedActivation), activation}});
}

/// Exporters flatten the rows for a Gemm.
Replacement reshape_before_product(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node* found = find_projection(graph, match["product"]);
  const Type& result = graph.type(match.root().outputs[0]);
  if (found == nullptr || !has_plain_shape(result) || result.shape->empty() ||
      !has_plain_shape(graph.type(found->inputs[0])) ||
      result.shape->back() != width_of(graph, *found) ||
      !are_equal_products(product(*result.shape), product(*graph.type(match["product"]).shape))) {
    return std::nullopt;
  }
  Dims rows = *result.shape;
  rows.back() = graph.type(found->inputs[0]).shape->back();
  Node node = *found;
  node.inputs[0] = reshape_to(builder, node.inputs[0], rows);
  return builder.add_node(std::move(node), 1).front();
}

/// Keras adds a bias of [heads, depth] once the columns have been split so.
Replacement add_before_reshape(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  const Node* found = find_projection(graph, match["product"]);
  const Dims& bias = *graph.type(match["bias"]).shape;
  const std::optional<Dims>& apart = graph.type(match["apart"]).shape;
  if (found == nullptr || !apart || apart->size() < bias.size() ||
      !std::equal(bias.begin(), bias.end(), apart->end() - bias.size()) ||
      product(bias) != width_of(graph, *found)) {
    return std::nullopt;
  }
  Node reshape = match.node("apart");
  reshape.inputs[0] = builder.add("Add", {match["product"], flattened(builder, match["bias"])});
  return builder.add_node(std::move(reshape), 1).front();
}

/// PyTorch's MultiheadAttention puts the positions first.
Replacement cancel_transposes(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node* found = find_projection(graph, match["product"]);
  if (found == nullptr || sole_reader(graph, match["product"]) == nullptr) {
    return std::nullopt;
  }
  const size_t rank = graph.type(match["product"]).shape->size();
  const Sizes before = permutation(match.node("moved").attributes, rank);
  const Sizes after = permutation(match.root().attributes, rank);
  const auto comes_back = [&](int64_t axis) { return before[after[axis]] == axis; };
  if (before.back() + 1 != std::ssize(before) || !std::ranges::all_of(all_axes(rank), comes_back)) {
    return std::nullopt;
  }
  Node node = *found;
  node.inputs[0] = match["x"];
  return Builder(builder.graph(), found->origin).add_node(std::move(node), 1).front();
}

}  // namespace

const Node* find_projection(const Graph& graph, ValueId value) {
  const Node* plain = graph.producer(value, "MatMul");
  const Node* node = plain != nullptr ? plain : graph.producer(value, kBlockMatMulOp);
  const auto is_fixed = [&](ValueId id) { return id == kAbsent || graph.constant(id) != nullptr; };
  if (node == nullptr || !graph.type(value).shape || node->input(kMatMulAddend) != kAbsent ||
      node->input(kBlockIndices) != kAbsent ||
      !std::all_of(node->inputs.begin() + 1, node->inputs.end(), is_fixed)) {
    return nullptr;
  }
  const Tensor& weights = *graph.constant(node->inputs[kWeights]);
  const bool is_matrix = plain == nullptr || weights.shape().size() == 2;
  return is_matrix && weights.size() > 0 && !is_packed(weights.dtype()) ? node : nullptr;
}

void merge_products(Graph& graph, std::span<const ValueId> values) {
  std::vector<const Node*> rest;
  for (const ValueId value : values) {
    const Node* product = find_projection(graph, value);
    if (product != nullptr && !product->attributes.has(kFusedActivation) &&
        std::ranges::count(rest, product) == 0) {
      rest.push_back(product);
    }
  }
  while (!rest.empty()) {
    const auto end = std::stable_partition(rest.begin(), rest.end(),
                                           [&graph, first = rest.front()](const Node* product) {
                                             return can_merge(graph, *first, *product);
                                           });
    if (end - rest.begin() > 1) {
      replace_with_parts(graph, {rest.begin(), end});
    }
    rest.erase(rest.begin(), end);
  }
}

void merge_gates(Graph& graph) {
  const Pattern up = one_of({"MatMul", kBlockMatMulOp}).as("up");
  apply_rules(graph, std::array{Rule{one_of({}).as("gate") * up, make_gate}});
}

bool clear_moves_round_products(Graph& graph) {
  const size_t old_nodes = graph.node_count();
  const auto product_of = [](const Pattern& input) {
    return one_of({"MatMul", kBlockMatMulOp}, {input}).as("product");
  };
  const std::array rules{
      Rule{op("Reshape", {product_of(any("x"))}), reshape_before_product},
      Rule{op("Reshape", {product_of(any("x"))}).as("apart") + constant("bias"),
           add_before_reshape},
      Rule{op("Transpose", {product_of(op("Transpose", {any("x")}).as("moved"))}),
           cancel_transposes, Sharing::kAllowed},
  };
  apply_rules(graph, rules);
  return graph.node_count() > old_nodes;
}

Tensor room_to_join(const Graph& graph, const Node& concat, Buffer& buffer) {
  const Type& type = graph.type(concat.outputs[0]);
  const Sizes shape = to_sizes(*type.shape);
  const int64_t size = byte_count(type.dtype, shape);
  const auto* room = reinterpret_cast<const char*>(buffer.reserve(size));
  return TensorAccess::view_unaligned(type.dtype, {room, static_cast<size_t>(size)},
                                      to_shape(shape), nullptr);
}

void join_weights(const Graph& graph, const Node& concat, Buffer& buffer) {
  const Dim height = (*graph.type(concat.outputs[0]).shape)[0];
  const int64_t rows = concat.attributes.get<int64_t>("axis") == 0 ? 1 : height.number();
  std::byte* target = buffer.data();
  for (int64_t row = 0; row < rows; ++row) {
    for (const ValueId input : concat.inputs) {
      const Tensor& part = *graph.constant(input);
      const size_t bytes = part.byte_size() / rows;
      std::memcpy(target, static_cast<const char*>(part.data()) + row * bytes, bytes);
      target += bytes;
    }
  }
}

}  // namespace tiercel
