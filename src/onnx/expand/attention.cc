// FlexAttention in terms of Attention, and what import settles for the other sequence operators.
#include "ops/attention.h"

#include "onnx/expand/transformer_parts.h"

namespace tiercel {
namespace {

Outputs expand_attention(Builder& builder, OnnxNode& node) {
  if (node.opset < 24) {
    node.attributes.set(kBroadcastsMask, 1);
  }
  return add_as_is(builder, node);
}

Outputs expand_causal_conv(Builder& builder, OnnxNode& node) {
  const bool activates = node.attributes.choice("activation", {"none", "silu", "swish"}) != 0;
  node.attributes.erase("activation");
  Outputs outputs = add_as_is(builder, node);
  if (activates) {
    outputs[0] = builder.add("Swish", {outputs[0]});
  }
  return outputs;
}

/// Applies the graph attribute `name`, if there is one.
ValueId modify(Builder& builder, OnnxNode& node, std::string_view name, ValueId value) {
  if (!node.has_graph(name)) {
    return value;
  }
  const Outputs results = node.inline_graph(name, {value});
  require(results.size() == 1, "expected {} to have one output, found {}", name, results.size());
  const Type given = builder.graph().type(value);
  const Type found = builder.graph().type(results[0]);
  const bool keeps_shape = !given.shape || !found.shape ||
                           std::equal(given.shape->begin(), given.shape->end(),
                                      found.shape->begin(), found.shape->end(), may_equal);
  require(found.is_tensor() && found.dtype == given.dtype && keeps_shape,
          "expected {} to give {}, found {}", name, given, found);
  return results[0];
}

/// weights @ values, where the rows of a group of heads are stacked to share a head of values.
ValueId weigh_values(Builder& builder, ValueId weights, ValueId values) {
  const auto sizes = [&](ValueId value, Range axes) { return sizes_of_axes(builder, value, axes); };
  const ValueId group = builder.add("Div", {sizes(weights, {1, 2}), sizes(values, {1, 2})});
  const ValueId rows = builder.add("Mul", {group, sizes(weights, {2, 3})});
  const ValueId stacked =
      reshape_to(builder, weights, {sizes(values, {0, 2}), rows, sizes(values, {2, 3})});
  return reshape_to(builder, builder.add("MatMul", {stacked, values}),
                    {sizes(weights, {0, 3}), sizes(values, {3, 4})});
}

Outputs expand_flex_attention(Builder& builder, OnnxNode& node) {
  require(node.inputs.size() == 3, "expected 3 inputs, found {}", node.inputs.size());
  Node attention;
  attention.op = "Attention";
  for (size_t index = 0; index < 3; ++index) {
    input_of_rank(builder, node, index, 4);
    attention.inputs.push_back(input(node, index));
  }
  if (const auto* scale = node.attributes.find<float>("scale")) {
    attention.attributes.set("scale", *scale);
  }
  if (!node.has_graph("score_mod") && !node.has_graph("prob_mod")) {
    return builder.add_node(attention, 1);
  }
  const DType dtype = dtype_of_input(builder, node);
  const int64_t precision =
      node.attributes.integer("softmax_precision", static_cast<int64_t>(compute_dtype(dtype)));
  const auto precise = [&](ValueId value) {
    return builder.add("Cast", {value}, {{"to", precision}});
  };
  // With values of no depth, Attention checks the shapes and gives just the scores.
  const ValueId values = attention.inputs[kAttentionValues];
  const ValueId zero = builder.integers({0});
  attention.inputs[kAttentionValues] =
      builder.add("Slice", {values, zero, zero, builder.integers({3})});
  const ValueId scores = builder.add_node(attention, kAttentionScores + 1).back();
  const ValueId weights =
      builder.add("Softmax", {modify(builder, node, "score_mod", precise(scores))});
  const ValueId modified = modify(builder, node, "prob_mod", weights);
  return {builder.cast(weigh_values(builder, modified, precise(values)), dtype)};
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"Attention", expand_attention},
    {"CausalConvWithState", expand_causal_conv},
    {"ai.onnx.preview.FlexAttention", expand_flex_attention},
});

}  // namespace

std::span<const Expansion> attention_expansions() { return kExpansions; }

}  // namespace tiercel
