// ONNX Runtime's GroupQueryAttention and RotaryEmbedding. The past and the present belong to the
// Attention node itself, so that a linked cache grows in place.
#include "onnx/expand/transformer_parts.h"
#include "ops/attention.h"

namespace tiercel {
namespace {

enum GroupQueryInput : size_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastKeys,  ///< seqlens_k: the index of each item's last key.
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kHeadSink,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

void refuse_unsupported(const OnnxNode& node) {
  refuse_if(node.input(kKeyScale) != kAbsent || node.input(kValueScale) != kAbsent ||
                node.attributes.text("k_quant_type", "NONE") != "NONE" ||
                node.attributes.text("v_quant_type", "NONE") != "NONE",
            "a quantised cache");
  refuse_if(node.attributes.flag("sliding_window_cache"), "sliding_window_cache");
  refuse_if(node.input(kQueryLengths) != kAbsent, "the input query_seqlens");
  refuse_if(node.output_count > kAttentionScores, "the output output_qk");
  require(node.inputs.size() <= kQueryLengths, "expected at most {} inputs, found {}",
          kQueryLengths + 1, node.inputs.size());
}

Projections read_projections(Builder& builder, const OnnxNode& node) {
  for (const size_t index : {kQuery, kKey, kValue}) {
    input_of_rank(builder, node, index, 3);
  }
  if (node.input(kKey) != kAbsent || node.input(kValue) != kAbsent) {
    return {input(node, kQuery), input(node, kKey), input(node, kValue)};
  }
  const int64_t key_heads = head_count(node, "kv_num_heads");
  return split_in_shares(builder, input(node, kQuery),
                         {head_count(node, "num_heads"), key_heads, key_heads});
}

/// An RMS norm of each head, by the weights at input `index`.
ValueId normalize_heads(Builder& builder, const OnnxNode& node, ValueId heads, size_t index) {
  const bool is_query = index == kQueryNorm;
  const float epsilon = node.attributes.real(is_query ? "q_norm_epsilon" : "k_norm_epsilon",
                                             node.attributes.real("qk_norm_epsilon", 1e-6F));
  const int64_t count = head_count(node, is_query ? "num_heads" : "kv_num_heads");
  const ValueId apart = builder.add("Reshape", {heads, builder.integers({0, 0, count, -1})});
  const ValueId normalized =
      builder.add("RMSNormalization", {apart, input(node, index)}, {{"epsilon", epsilon}});
  return builder.add("Reshape", {normalized, builder.integers({0, 0, -1})});
}

/// [batch, queries]. Every layer has the same nodes for this, of which the compiler keeps one set.
ValueId find_positions(Builder& builder, const OnnxNode& node, ValueId queries, ValueId counts) {
  const ValueId length = length_of(builder, queries);
  const ValueId steps = count_up_to(builder, length);
  const ValueId given = input_of_rank(builder, node, kPositions, 2);
  if (given == kAbsent) {
    const ValueId earlier = builder.add("Sub", {builder.cast(counts, DType::kInt64), length});
    const ValueId first = builder.add("Max", {earlier, builder.integers({0})});
    return builder.add("Add", {with_new_axes(builder, first, {1}), steps});
  }
  // For a first prompt, the operator is defined to count on from the first element.
  const ValueId total = as_type(builder, input(node, kTotalLength), DType::kInt64);
  const ValueId first =
      builder.add("Slice", {given, builder.integers({0, 0}), builder.integers({1, 1})});
  return builder.add(
      "Where", {builder.add("Equal", {total, length}), builder.add("Add", {first, steps}), given});
}

void rotate(Builder& builder, const OnnxNode& node, ValueId counts, Projections& projections) {
  const ValueId cosines = input(node, kCosines);
  const ValueId sines = input(node, kSines);
  const int64_t depth = checked_multiply(2, known_size(builder, cosines, -1).value_or(0));
  const auto turn = [&](ValueId heads, std::string_view count, ValueId positions) {
    return builder.add("RotaryEmbedding", {heads, cosines, sines, positions},
                       {{"num_heads", head_count(node, count)},
                        {"interleaved", node.attributes.integer("rotary_interleaved", 0)},
                        {"rotary_embedding_dim", depth}});
  };
  const ValueId positions = find_positions(builder, node, projections.queries, counts);
  // A layer that reads another's cache has no keys of its own.
  const ValueId key_positions =
      have_same_length(builder, projections.queries, projections.keys)
          ? positions
          : builder.add("Slice", {positions, builder.integers({0}),
                                  length_of(builder, projections.keys), builder.integers({1})});
  projections.queries = turn(projections.queries, "num_heads", positions);
  projections.keys = turn(projections.keys, "kv_num_heads", key_positions);
}

void set_scoring(Builder& builder, const OnnxNode& node, Node& attention) {
  const bool is_causal = node.attributes.flag("causal", true);
  attention.attributes.set("is_causal", static_cast<int64_t>(is_causal));
  if (const float softcap = node.attributes.real("softcap", 0); softcap > 0) {
    attention.attributes.set("softcap", softcap);
  }
  if (const int64_t window = node.attributes.integer("local_window_size", -1); window >= 0) {
    require(window > 0 && is_causal,
            "expected local_window_size to be -1, or positive for causal attention, found {}",
            window);
    attention.attributes.set("left_window_size", window - 1);
  }
  attention.set_input(kAttentionMask, input_of_rank(builder, node, kBias, 4));
  if (node.input(kHeadSink) != kAbsent) {
    attention.set_input(kAttentionSinks, node.input(kHeadSink));
  } else if (node.attributes.integer("smooth_softmax", 0) == 1) {
    const Tensor zero = make_tensor<float>({0}, {1}, dtype_of_input(builder, node));
    attention.set_input(kAttentionSinks, builder.graph().add_constant(zero));
  }
}

Outputs expand_group_query_attention(Builder& builder, OnnxNode& node) {
  refuse_unsupported(node);
  Projections projections = read_projections(builder, node);
  if (node.input(kQueryNorm) != kAbsent || node.input(kKeyNorm) != kAbsent) {
    projections.queries = normalize_heads(builder, node, projections.queries, kQueryNorm);
    projections.keys = normalize_heads(builder, node, projections.keys, kKeyNorm);
  }
  // Exporters write both [batch] and [batch, 1].
  const ValueId last_keys =
      builder.add("Reshape", {input(node, kLastKeys), builder.integers({-1})});
  const ValueId counts =
      builder.add("Add", {last_keys, builder.scalar(1, builder.graph().type(last_keys).dtype)});
  if (node.attributes.flag("do_rotary")) {
    rotate(builder, node, counts, projections);
  }
  Node attention = attention_node(node, projections, head_count(node, "kv_num_heads"));
  attention.set_input(kAttentionPastKeys, node.input(kPastKey));
  attention.set_input(kAttentionPastValues, node.input(kPastValue));
  attention.set_input(kAttentionKeyCounts, counts);
  attention.set_input(kAttentionTotalLength, input(node, kTotalLength));
  set_scoring(builder, node, attention);
  return builder.add_node(std::move(attention), node.output_count);
}

/// The number of heads in three axes, if the node states it or it follows from known sizes.
std::optional<int64_t> count_rotary_heads(const Builder& builder, const OnnxNode& node) {
  if (node.attributes.integer("num_heads", 0) != 0) {
    return head_count(node, "num_heads");
  }
  require(node.attributes.integer("rotary_embedding_dim", 0) == 0,
          "expected num_heads along with rotary_embedding_dim, found none");
  const std::optional<int64_t> width = known_size(builder, input(node, 0), -1);
  const int64_t pairs = known_size(builder, input(node, 2), -1).value_or(0);
  return width && pairs > 0 ? std::optional(std::max<int64_t>(*width / 2 / pairs, 1))
                            : std::nullopt;
}

/// Where only the run knows the number of heads, each token becomes an item with an axis for them.
ValueId rotate_each_token(Builder& builder, Node rotary) {
  const ValueId x = rotary.inputs[0];
  const ValueId one = builder.integers({1});
  const ValueId tokens = size_of_run(builder, x, {0, 2});
  const ValueId depth =
      builder.add("Mul", {sizes_of_axes(builder, rotary.inputs[1], {1, 2}), builder.integers({2})});
  const ValueId heads = builder.add("Div", {size_of_run(builder, x, {2, kPastLastAxis}), depth});
  const ValueId positions =
      builder.add("Expand", {rotary.inputs[3], sizes_of_axes(builder, x, {0, 2})});
  rotary.inputs[0] = reshape_to(builder, x, {tokens, heads, one, depth});
  rotary.inputs[3] = reshape_to(builder, positions, {tokens, one});
  const ValueId turned = builder.add_node(std::move(rotary), 1).front();
  return reshape_to(builder, turned, {builder.add("Shape", {x})});
}

/// Its inputs are ONNX's in another order, and one number may stand for the positions from it on.
Outputs expand_rotary_embedding(Builder& builder, OnnxNode& node) {
  const ValueId x = input(node, 0);
  ValueId positions = input(node, 1);
  if (rank_of(builder, positions).value_or(2) < 2) {
    const ValueId first = builder.add("Reshape", {positions, builder.integers({1, 1})});
    positions = builder.add("Add", {as_type(builder, first, DType::kInt64),
                                    count_up_to(builder, length_of(builder, x))});
  }
  Node rotary{.op = "RotaryEmbedding",
              .inputs = {x, input(node, 2), input(node, 3), positions},
              .attributes = attributes_named(node, {"interleaved", "rotary_embedding_dim"})};
  const std::optional<int64_t> rank = rank_of(builder, x);
  if (rank == 4) {
    return builder.add_node(std::move(rotary), 1);
  }
  if (const std::optional<int64_t> heads = count_rotary_heads(builder, node)) {
    rotary.attributes.set("num_heads", *heads);
    return builder.add_node(std::move(rotary), 1);
  }
  refuse_if(!rank, "an input of unknown rank without num_heads");
  input_of_rank(builder, node, 0, 3);
  return {rotate_each_token(builder, std::move(rotary))};
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"com.microsoft.GroupQueryAttention", expand_group_query_attention},
    {"com.microsoft.RotaryEmbedding", expand_rotary_embedding},
});

}  // namespace

std::span<const Expansion> microsoft_decoder_expansions() { return kExpansions; }

}  // namespace tiercel
