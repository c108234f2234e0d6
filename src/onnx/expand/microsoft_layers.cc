// ONNX Runtime's norms and GELUs. A bias is added first, where the product before can take it in.
#include "onnx/expand/transformer_parts.h"

namespace tiercel {
namespace {

/// The default of the operators that come from BERT.
constexpr float kBertEpsilon = 1e-12F;

/// 1 / sqrt(mean(x * x) + epsilon) in float32, over the axes in a list.
ValueId inverse_root_mean_square(Builder& builder, ValueId x, ValueId axes, float epsilon) {
  const ValueId wide = as_type(builder, x, DType::kFloat32);
  const ValueId mean = builder.add("ReduceMean", {builder.add("Mul", {wide, wide}), axes});
  return builder.add("Reciprocal",
                     {builder.add("Sqrt", {scale_and_shift(builder, mean, 1, epsilon)})});
}

Outputs expand_simplified_norm(Builder& builder, OnnxNode& node) {
  const ValueId x = input(node, 0);
  const int64_t axis = node.attributes.integer("axis", -1);
  const float epsilon = node.attributes.real("epsilon", 1e-5F);
  const ValueId result =
      builder.add("RMSNormalization", {x, input(node, 1)}, {{"axis", axis}, {"epsilon", epsilon}});
  if (node.output_count == 1) {
    return {result};
  }
  const ValueId count = builder.add("Shape", {sizes_of_axes(builder, x, {axis, kPastLastAxis})});
  const ValueId axes = builder.add("Add", {count_up_to(builder, count), builder.integers({axis})});
  return {result, inverse_root_mean_square(builder, x, axes, epsilon)};
}

ValueId sum_with_skip(Builder& builder, const OnnxNode& node, size_t bias) {
  const ValueId biased =
      add_if_given(builder, input(node, 0), input_of_rank(builder, node, bias, 1));
  return builder.add("Add", {biased, input(node, 1)});
}

ValueId layer_norm(Builder& builder, const OnnxNode& node, ValueId x, size_t scale) {
  return add_standard(builder, "LayerNormalization", {x, input(node, scale), node.input(scale + 1)},
                      {{"epsilon", node.attributes.real("epsilon", kBertEpsilon)}});
}

// A model that wants the sum of a skip norm leaves the statistics before it unnamed. They have
// nodes of their own, which are then dropped, and so never cost the norm its fast kernel.

Outputs expand_skip_norm(Builder& builder, OnnxNode& node) {
  const ValueId sum = sum_with_skip(builder, node, 4);
  const ValueId result = layer_norm(builder, node, sum, 2);
  if (node.output_count == 1) {
    return {result};
  }
  const ValueId last = builder.integers({-1});
  const ValueId wide = as_type(builder, sum, DType::kFloat32);
  const ValueId mean = builder.add("ReduceMean", {wide, last});
  const ValueId inverse = inverse_root_mean_square(builder, builder.add("Sub", {wide, mean}), last,
                                                   node.attributes.real("epsilon", kBertEpsilon));
  return {result, mean, inverse, sum};
}

Outputs expand_skip_simplified_norm(Builder& builder, OnnxNode& node) {
  const float epsilon = node.attributes.real("epsilon", kBertEpsilon);
  const ValueId sum = sum_with_skip(builder, node, 3);
  const ValueId result =
      builder.add("RMSNormalization", {sum, input(node, 2)}, {{"epsilon", epsilon}});
  if (node.output_count == 1) {
    return {result};
  }
  const ValueId inverse = inverse_root_mean_square(builder, sum, builder.integers({-1}), epsilon);
  return {result, builder.add("ConstantOfShape", {builder.add("Shape", {inverse})}), inverse, sum};
}

enum EmbedInput : size_t {
  kWords,
  kSegments,
  kWordTable,
  kPositionTable,
  kSegmentTable,
  kScale,
  kBias,
  kMask,
  kPositions,
};

/// How many of each item's entries in the mask are 1. Without a mask, zeros.
ValueId count_tokens(Builder& builder, ValueId words, ValueId mask) {
  if (mask == kAbsent) {
    return builder.add("Expand",
                       {builder.scalar(0, DType::kInt32), sizes_of_axes(builder, words, {0, 1})});
  }
  const ValueId is_token =
      builder.add("Equal", {mask, builder.scalar(1, builder.graph().type(mask).dtype)});
  const ValueId counts =
      builder.add("ReduceSum", {builder.cast(is_token, DType::kInt32), builder.integers({1})});
  // Attention tells the forms of its mask apart by their rank, which is thus always known.
  return builder.add("Reshape", {counts, builder.integers({-1})});
}

Outputs expand_embed_norm(Builder& builder, OnnxNode& node) {
  for (const size_t index :
       {kWords, kSegments, kWordTable, kPositionTable, kSegmentTable, kMask, kPositions}) {
    input_of_rank(builder, node, index, 2);
  }
  const auto look_up = [&](size_t table, ValueId indices) {
    return builder.add("Gather", {input(node, table), indices});
  };
  const ValueId words = input(node, kWords);
  const ValueId positions = node.input(kPositions) != kAbsent
                                ? node.input(kPositions)
                                : count_up_to(builder, sizes_of_axes(builder, words, {1, 2}));
  ValueId sum =
      builder.add("Add", {look_up(kWordTable, words), look_up(kPositionTable, positions)});
  if (node.input(kSegments) != kAbsent) {
    sum = builder.add("Add", {sum, look_up(kSegmentTable, node.input(kSegments))});
  }
  return {layer_norm(builder, node, sum, kScale), count_tokens(builder, words, node.input(kMask)),
          sum};
}

/// Its tables, scale and bias are bytes. Their five scales follow the mask, and then their zero
/// points. A rewrite dequantises only the rows that are looked up.
Outputs expand_quantized_embed_norm(Builder& builder, OnnxNode& node) {
  constexpr size_t kCount = kMask - kWordTable;
  for (size_t index = kWordTable; index < kMask; ++index) {
    const size_t scale = index + kCount + 1;
    if (node.input(index) != kAbsent) {
      node.inputs[index] =
          add_standard(builder, "DequantizeLinear",
                       {node.input(index), input(node, scale), input(node, scale + kCount)});
    }
  }
  node.inputs.resize(kPositions, kAbsent);
  Outputs outputs = expand_embed_norm(builder, node);
  outputs.pop_back();
  return outputs;
}

ValueId with_bias(Builder& builder, const OnnxNode& node) {
  return add_if_given(builder, input(node, 0), input_of_rank(builder, node, 1, 1));
}

/// Gelu and BiasGelu.
Outputs expand_gelu(Builder& builder, OnnxNode& node) {
  return {builder.add("Gelu", {with_bias(builder, node)})};
}

Outputs expand_fast_gelu(Builder& builder, OnnxNode& node) {
  return {builder.add("Gelu", {with_bias(builder, node)}, {{"approximate", "tanh"}})};
}

Outputs expand_quick_gelu(Builder& builder, OnnxNode& node) {
  const float alpha = node.attributes.real("alpha", 1.702F);
  return {builder.add("Swish", {input(node, 0)}, {{"alpha", alpha}})};
}

Outputs expand_split_gelu(Builder& builder, OnnxNode& node) {
  const ValueId whole = with_bias(builder, node);
  const ValueId half = builder.add(
      "Div", {sizes_of_axes(builder, whole, {-1, kPastLastAxis}), builder.integers({2})});
  const Outputs halves = builder.add_node({.op = "Split",
                                           .inputs = {whole, join_lists(builder, {half, half})},
                                           .attributes = {{"axis", -1}}},
                                          2);
  return {builder.add("Mul", {halves[0], builder.add("Gelu", {halves[1]})})};
}

Outputs expand_bias_add(Builder& builder, OnnxNode& node) {
  return {builder.add("Add", {with_bias(builder, node), input(node, 2)})};
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"SimplifiedLayerNormalization", expand_simplified_norm},
    {"com.microsoft.BiasAdd", expand_bias_add},
    {"com.microsoft.BiasGelu", expand_gelu},
    {"com.microsoft.BiasSplitGelu", expand_split_gelu},
    {"com.microsoft.EmbedLayerNormalization", expand_embed_norm},
    {"com.microsoft.FastGelu", expand_fast_gelu},
    {"com.microsoft.Gelu", expand_gelu},
    {"com.microsoft.QEmbedLayerNormalization", expand_quantized_embed_norm},
    {"com.microsoft.QuickGelu", expand_quick_gelu},
    {"com.microsoft.SkipLayerNormalization", expand_skip_norm},
    {"com.microsoft.SkipSimplifiedLayerNormalization", expand_skip_simplified_norm},
});

}  // namespace

std::span<const Expansion> microsoft_layer_expansions() { return kExpansions; }

}  // namespace tiercel
