// ONNX Runtime's MultiHeadAttention, and its Attention and QAttention, which also project.
#include "onnx/expand/transformer_parts.h"
#include "ops/attention.h"

namespace tiercel {
namespace {

/// What the three operators have in common. All but the projections may be absent.
struct Operands {
  Projections projections;
  ValueId key_mask = kAbsent;
  ValueId score_bias = kAbsent;
  ValueId past_keys = kAbsent;
  ValueId past_values = kAbsent;
};

ValueId past_length_of(Builder& builder, const Operands& operands) {
  return operands.past_keys != kAbsent ? length_of(builder, operands.past_keys)
                                       : builder.integers({0});
}

/// Whether each item sees each of `total` keys, from a list that begins with the items' ends. If it
/// has two entries for each item, their starts follow. A longer one's other entries add nothing.
ValueId keys_within_bounds(Builder& builder, ValueId list, ValueId batch, ValueId total) {
  const ValueId bounds = as_type(builder, list, DType::kInt64);
  const ValueId items = count_up_to(builder, batch);
  const ValueId keys = count_up_to(builder, total);
  const auto bound_at = [&](ValueId entries, ValueId places) {
    return with_new_axes(builder, builder.add("Gather", {entries, places}), {1});
  };
  const ValueId has_starts =
      builder.add("Equal", {builder.add("Shape", {bounds}), builder.add("Add", {batch, batch})});
  const ValueId start_places = builder.add(
      "Where", {has_starts, builder.add("Add", {items, batch}), builder.integers({-1})});
  const ValueId starts =
      bound_at(join_lists(builder, {bounds, builder.integers({0})}), start_places);
  return builder.add("And", {builder.add("Less", {keys, bound_at(bounds, items)}),
                             builder.add("GreaterOrEqual", {keys, starts})});
}

/// Whether each query sees each key, in four axes.
ValueId find_seen_keys(Builder& builder, const Operands& operands, ValueId total) {
  ValueId mask = operands.key_mask;
  const Type type = builder.graph().type(mask);
  const int64_t rank = rank_of(builder, mask).value_or(2);
  require(rank >= 1 && rank <= 4 && is_integer(type.dtype),
          "expected a mask of integers with 1 to 4 axes, found {}", type);
  if (rank == 1) {
    const ValueId batch = sizes_of_axes(builder, operands.projections.queries, {0, 1});
    return with_new_axes(builder, keys_within_bounds(builder, mask, batch, total), {1, 2});
  }
  if (rank == 4) {
    // It has rows and columns for the longest sequence.
    const ValueId starts =
        join_lists(builder, {past_length_of(builder, operands), builder.integers({0})});
    mask = builder.add(
        "Slice", {mask, starts, join_lists(builder, {total, total}), builder.integers({2, 3})});
  } else {
    mask = with_new_axes(builder, mask, rank == 2 ? Integers{1, 2} : Integers{1});
  }
  return builder.add("Greater", {mask, builder.scalar(0, type.dtype)});
}

/// What is added to the scores, if anything. A masked key is only made unlikely, so a query whose
/// keys are all masked sees them all.
ValueId find_score_addend(Builder& builder, const OnnxNode& node, const Operands& operands,
                          ValueId total) {
  ValueId addend = operands.score_bias;
  const ValueId mask = operands.key_mask;
  // One column would shift all of a query's scores alike.
  const bool is_idle =
      mask == kAbsent || (rank_of(builder, mask) == 2 && known_size(builder, mask, 1) == 1);
  if (!is_idle) {
    const float masked = node.attributes.real("mask_filter_value", -10000);
    const ValueId penalties = builder.add(
        "Where", {find_seen_keys(builder, operands, total), builder.scalar(0, DType::kFloat32),
                  builder.scalar(masked, DType::kFloat32)});
    addend = addend == kAbsent
                 ? penalties
                 : builder.add("Add", {penalties, as_type(builder, addend, DType::kFloat32)});
  }
  // The view fails for too few columns, where Attention would hide the other keys.
  return addend == kAbsent
             ? kAbsent
             : builder.add("Reshape",
                           {addend, join_lists(builder, {builder.integers({0, 0, 0}), total})});
}

Outputs attend(Builder& builder, const OnnxNode& node, const Operands& operands, size_t outputs) {
  const Projections& projections = operands.projections;
  Node attention = attention_node(node, projections, head_count(node, "num_heads"));
  const auto give = [&](AttentionInput index, ValueId value) {
    if (value != kAbsent) {
      attention.set_input(index, value);
    }
  };
  const ValueId total =
      builder.add("Add", {past_length_of(builder, operands), length_of(builder, projections.keys)});
  give(kAttentionMask, find_score_addend(builder, node, operands, total));
  give(kAttentionPastKeys, operands.past_keys);
  give(kAttentionPastValues, operands.past_values);
  if (node.attributes.flag("unidirectional")) {
    attention.attributes.set("is_causal", 1);
    if (!have_same_length(builder, projections.queries, projections.keys)) {
      // The last query lines up with the last key.
      const ValueId batch = sizes_of_axes(builder, projections.queries, {0, 1});
      give(kAttentionKeyCounts, builder.add("Expand", {total, batch}));
      give(kAttentionTotalLength, total);
    }
  }
  if (outputs > kAttentionScores) {
    attention.attributes.set("qk_matmul_output_mode", static_cast<int64_t>(ScoreStage::kMasked));
  }
  return builder.add_node(std::move(attention), outputs);
}

/// One of the projections in [batch, positions, heads, projections, depth].
ValueId unpack(Builder& builder, ValueId packed, int index) {
  const ValueId heads =
      builder.add("Gather", {packed, builder.scalar(index, DType::kInt64)}, {{"axis", 3}});
  return builder.add("Reshape", {heads, builder.integers({0, 0, -1})});
}

Projections read_projections(Builder& builder, const OnnxNode& node) {
  const ValueId first = input(node, 0);
  if (node.input(1) == kAbsent) {
    input_of_rank(builder, node, 0, 5);
    return {unpack(builder, first, 0), unpack(builder, first, 1), unpack(builder, first, 2)};
  }
  input_of_rank(builder, node, 0, 3);
  if (node.input(2) == kAbsent) {
    const ValueId packed = input_of_rank(builder, node, 1, 5);
    return {first, unpack(builder, packed, 0), unpack(builder, packed, 1)};
  }
  return {first, node.input(1), node.input(2)};
}

/// Keys and values with an axis for their heads come from a cache, and have their bias already.
Projections add_biases(Builder& builder, Projections projections, ValueId bias) {
  const std::optional<int64_t> key_rank = rank_of(builder, projections.keys);
  refuse_if(!key_rank, "a bias for keys of unknown rank");
  const ValueId width = sizes_of_axes(builder, projections.queries, {-1, kPastLastAxis});
  const ValueId rest =
      builder.add("Sub", {builder.add("Shape", {bias}), builder.add("Add", {width, width})});
  const Projections biases =
      split_columns(builder, bias, join_lists(builder, {width, width, rest}));
  projections.queries = builder.add("Add", {projections.queries, biases.queries});
  if (key_rank == 3) {
    projections.keys = builder.add("Add", {projections.keys, biases.keys});
    projections.values = builder.add("Add", {projections.values, biases.values});
  }
  return projections;
}

Outputs expand_multi_head_attention(Builder& builder, OnnxNode& node) {
  refuse_if(node.input(8) != kAbsent, "the input past_sequence_length");
  refuse_if(node.input(9) != kAbsent, "the input cache_indirection");
  Operands operands{.projections = read_projections(builder, node),
                    .key_mask = node.input(4),
                    .score_bias = input_of_rank(builder, node, 5, 4),
                    .past_keys = node.input(6),
                    .past_values = node.input(7)};
  if (const ValueId bias = input_of_rank(builder, node, 3, 1); bias != kAbsent) {
    operands.projections = add_biases(builder, operands.projections, bias);
  }
  return attend(builder, node, operands, std::min<size_t>(node.output_count, kAttentionScores + 1));
}

/// Turns the halves of each head, by GPT-NeoX's angles.
void rotate(Builder& builder, const OnnxNode& node, Operands& operands) {
  constexpr double kBase = 10000;
  Projections& projections = operands.projections;
  const int64_t heads = head_count(node, "num_heads");
  const std::optional<int64_t> width = known_size(builder, projections.queries, -1);
  refuse_if(!width, "do_rotary with weights of unknown size");
  const int64_t depth = width.value_or(0) / heads;
  const int64_t given = node.attributes.integer("rotary_embedding_dim", 0);
  require(given >= 0 && given <= depth, "expected a rotary_embedding_dim from 0 to {}, found {}",
          depth, given);
  const int64_t pairs = (given != 0 ? given : depth) / 2;
  const auto real = [&](double value) { return builder.scalar(value, DType::kFloat32); };
  const ValueId exponents = builder.add(
      "Div", {builder.cast(count_up_to(builder, builder.integers({pairs})), DType::kFloat32),
              real(static_cast<double>(pairs))});
  const ValueId positions =
      builder.add("Add", {count_up_to(builder, length_of(builder, projections.queries)),
                          past_length_of(builder, operands)});
  const ValueId angles =
      builder.add("Div", {with_new_axes(builder, builder.cast(positions, DType::kFloat32), {0, 2}),
                          builder.add("Pow", {real(kBase), exponents})});
  const DType dtype = builder.graph().type(projections.queries).dtype;
  const ValueId cosines = as_type(builder, builder.add("Cos", {angles}), dtype);
  const ValueId sines = as_type(builder, builder.add("Sin", {angles}), dtype);
  for (ValueId* turned : {&projections.queries, &projections.keys}) {
    *turned = builder.add("RotaryEmbedding", {*turned, cosines, sines},
                          {{"num_heads", heads}, {"rotary_embedding_dim", given}});
  }
}

/// The rest of Attention and QAttention, whose past and present each stack keys on values.
Outputs attend_to_product(Builder& builder, const OnnxNode& node, ValueId product, ValueId past,
                          Operands operands) {
  refuse_if(node.attributes.flag("past_present_share_buffer"), "past_present_share_buffer");
  const auto* widths = node.attributes.find<Integers>("qkv_hidden_sizes");
  operands.projections = widths != nullptr && !widths->empty()
                             ? split_columns(builder, product, builder.integers(*widths))
                             : split_in_shares(builder, product, {1, 1, 1});
  if (past != kAbsent) {
    const Outputs halves =
        builder.add_node({.op = "Split", .inputs = {past, builder.integers({1, 1})}}, 2);
    operands.past_keys = builder.add("Squeeze", {halves[0], builder.integers({0})});
    operands.past_values = builder.add("Squeeze", {halves[1], builder.integers({0})});
  }
  if (node.attributes.flag("do_rotary")) {
    rotate(builder, node, operands);
  }
  if (node.output_count == 1) {
    return attend(builder, node, operands, 1);
  }
  const Outputs results = attend(builder, node, operands, kAttentionPresentValues + 1);
  return {results[kAttentionResult],
          join_lists(builder, {with_new_axes(builder, results[kAttentionPresentKeys], {0}),
                               with_new_axes(builder, results[kAttentionPresentValues], {0})})};
}

Outputs expand_attention(Builder& builder, OnnxNode& node) {
  input_of_rank(builder, node, 0, 3);
  input_of_rank(builder, node, 1, 2);
  const ValueId product = builder.add("MatMul", {input(node, 0), input(node, 1)});
  return attend_to_product(builder, node,
                           add_if_given(builder, product, input_of_rank(builder, node, 2, 1)),
                           input_of_rank(builder, node, 4, 5),
                           {.projections = {},
                            .key_mask = node.input(3),
                            .score_bias = input_of_rank(builder, node, 5, 4)});
}

Outputs expand_quantized_attention(Builder& builder, OnnxNode& node) {
  input_of_rank(builder, node, 0, 3);
  input_of_rank(builder, node, 1, 2);
  const ValueId product =
      add_standard(builder, "com.microsoft.MatMulIntegerToFloat",
                   {input(node, 0), input(node, 1), input(node, 3), input(node, 4), node.input(6),
                    node.input(7), input(node, 2)});
  return attend_to_product(builder, node, product, input_of_rank(builder, node, 8, 5),
                           {.projections = {}, .key_mask = node.input(5)});
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"com.microsoft.Attention", expand_attention},
    {"com.microsoft.MultiHeadAttention", expand_multi_head_attention},
    {"com.microsoft.QAttention", expand_quantized_attention},
});

}  // namespace

std::span<const Expansion> microsoft_attention_expansions() { return kExpansions; }

}  // namespace tiercel
