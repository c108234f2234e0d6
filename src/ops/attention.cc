// The shape rule and table row of Attention.
#include "ops/attention.h"

#include "ops/heads.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

int64_t window_size(const Attributes& attributes, std::string_view name) {
  const int64_t size = attributes.integer(name, -1);
  require(size >= -1, "expected a {} of -1 or more, found {}", name, size);
  return size < 0 ? Reach::kUnbounded : std::min(size, Reach::kUnbounded);
}

void infer_types(ShapeContext& context) {
  window_size(context.attributes, "left_window_size");
  window_size(context.attributes, "right_window_size");
  context.require_float(kAttentionQueries);
  context.require_like_first(kAttentionKeys);
  context.require_float(kAttentionValues);
  require(context.has(kAttentionPastKeys) == context.has(kAttentionPastValues),
          "expected both past_key and past_value or neither, found one");
  if (context.has(kAttentionPastKeys)) {
    context.require_like_first(kAttentionPastKeys);
    context.require_dtype(kAttentionPastValues, context.dtype(kAttentionValues));
  }
  if (context.has(kAttentionKeyCounts)) {
    context.require_index_type(kAttentionKeyCounts);
  }
  if (context.has(kAttentionSinks)) {
    context.require_float(kAttentionSinks);
  }
  if (context.output_count() > kAttentionPresentValues) {
    context.output(kAttentionPresentValues).dtype = context.dtype(kAttentionValues);
  }
  const int64_t mode = context.attributes.integer("qk_matmul_output_mode", 0);
  require(mode >= 0 && mode <= static_cast<int64_t>(ScoreStage::kSoftmax),
          "expected a qk_matmul_output_mode from 0 to 3, found {}", mode);
}

void check_mask(const ShapeContext& context, const Dims& scores) {
  Dims mask = context.shape(kAttentionMask);
  if (!mask.empty() && may_be_at_least(scores.back() - mask.back(), 0)) {
    mask.back() = scores.back();
  }
  require(may_broadcast_to(mask, scores), "expected a mask that broadcasts to {}, found {}", scores,
          context.shape(kAttentionMask));
}

/// [batch, heads, positions, depth] of the queries, the keys or the values.
Dims input_dims(const ShapeContext& context, AttentionInput input) {
  const std::span<const int64_t> columns = context.attributes.integers(kAttentionColumns[input]);
  if (columns.empty()) {
    return head_dims(context, input, head_count_name(input));
  }
  const Dims& shape = context.shape(input);
  const int64_t heads = context.attributes.get<int64_t>(head_count_name(input));
  return {shape[0], heads, shape[1], columns[1] / heads};
}

Dims result_shape(const ShapeContext& context, const Dims& scores, Dim depth) {
  const bool joins_heads =
      context.attributes.flag(kJoinsHeads, context.shape(kAttentionQueries).size() == 3);
  return joins_heads ? Dims{scores[0], scores[2], scores[1] * depth}
                     : Dims{scores[0], scores[1], scores[2], depth};
}

void infer_formula(ShapeContext& context, const Dims& q, const Dims& k, const Dims& v) {
  require(may_equal(q[3], k[3]), "expected keys with the head size of the queries {}, found {}", q,
          k);
  const int64_t repeats = context.attributes.integer(kKeyRepeats, 1);
  Dims scores = broadcast_shapes({q[0], q[1], q[2], 1}, {k[0], k[1] * repeats, 1, k[2]});
  if (context.has(kAttentionMask)) {
    scores = broadcast_shapes(scores, context.shape(kAttentionMask));
  }
  require(may_equal(scores[3], k[2]) && may_equal(k[2], v[2]),
          "expected keys and values for the scores {}, found {} and {}", scores, k, v);
  context.output().shape =
      result_shape(context, broadcast_shapes(scores, {v[0], v[1] * repeats, 1, 1}), v[3]);
}

/// The length of a present that has a kAttentionTotalLength.
Dim infer_capacity(ShapeContext& context, Dim past, Dim recent) {
  context.require_one_element(kAttentionTotalLength);
  const std::optional<Dims> given = context.integers(kAttentionTotalLength);
  const Dim total = given ? (*given)[0] : context.late();
  require(may_be_at_least(total, 0) && may_be_at_least(total - recent, 0) &&
              may_be_at_least(past + recent - total, 0),
          "expected a total_sequence_length from {} to {}, found {}", recent, past + recent, total);
  return max(past, total);
}

void check_sinks(const ShapeContext& context, Dim heads) {
  if (context.has(kAttentionSinks)) {
    require(may_broadcast_to(context.shape(kAttentionSinks), {heads}),
            "expected a head_sink for each of {} heads, found {}", heads,
            context.shape(kAttentionSinks));
  }
}

void infer_attention(ShapeContext& context) {
  infer_types(context);
  if (!all_ranks_known(context)) {
    return;
  }
  const Dims q = input_dims(context, kAttentionQueries);
  const Dims k = input_dims(context, kAttentionKeys);
  const Dims v = input_dims(context, kAttentionValues);
  if (form_of(context.attributes) != AttentionForm::kOperator) {
    infer_formula(context, q, k, v);
    return;
  }
  require(may_equal(q[0], k[0]) && may_equal(q[3], k[3]),
          "expected keys with the batch and head size of the queries {}, found {}", q, k);
  require(std::equal(k.begin(), k.end() - 1, v.begin(), may_equal),
          "expected values with the batch, heads and length of the keys {}, found {}", k, v);
  require_whole_groups(q[1], k[1]);
  Dim past = 0;
  if (context.has(kAttentionPastKeys)) {
    past = shape_of_rank(context, kAttentionPastKeys, 4)[2];
    context.require_shape(kAttentionPastKeys, {k[0], k[1], past, k[3]});
    context.require_shape(kAttentionPastValues, {k[0], k[1], past, v[3]});
  }
  const Dim keys =
      context.has(kAttentionTotalLength) ? infer_capacity(context, past, k[2]) : past + k[2];
  check_sinks(context, q[1]);
  context.require_shape(kAttentionKeyCounts, {q[0]});
  const std::array<Dims, 4> shapes{result_shape(context, q, v[3]), Dims{k[0], k[1], keys, k[3]},
                                   Dims{k[0], k[1], keys, v[3]}, Dims{q[0], q[1], q[2], keys}};
  if (context.has(kAttentionMask)) {
    check_mask(context, shapes[kAttentionScores]);
  }
  for (size_t output = 0; output < context.output_count(); ++output) {
    context.output(output).shape = shapes[output];
  }
}

/// The layout of an input by itself, before any broadcasting.
HeadLayout own_layout(const Attributes& attributes, AttentionInput input, const Sizes& shape) {
  HeadLayout layout(shape, attributes.integer(head_count_name(input), 0));
  const std::span<const int64_t> columns = attributes.integers(kAttentionColumns[input]);
  if (!columns.empty()) {
    layout.first = columns[0];
    layout.depth = columns[1] / layout.heads;
    layout.head_stride = layout.depth;
    layout.batch_stride = shape[1] * shape[2];
  }
  return layout;
}

void run_portable(KernelContext& context) { run_attention(context, portable_math()); }

constexpr std::array kOps{
    OpDef{"Attention", {3, 7, 4}, infer_attention, run_portable, kAnyRank, kAttentionTotalLength}};

}  // namespace

Reach::Reach(const Attributes& attributes)
    : before(window_size(attributes, "left_window_size")),
      after(attributes.flag("is_causal") ? 0 : window_size(attributes, "right_window_size")) {}

HeadLayout attention_layout(const KernelContext& context, AttentionInput input,
                            const Sizes& shape) {
  HeadLayout layout = own_layout(context.attributes, input, shape);
  if (form_of(context.attributes) == AttentionForm::kOperator) {
    return layout;
  }
  const auto stretch = [](int64_t& size, int64_t& stride, int64_t wanted) {
    stride = size == wanted ? stride : 0;
    size = wanted;
  };
  const Sizes& result = context.output().shape;
  const int64_t depth =
      own_layout(context.attributes, kAttentionValues, context.input(kAttentionValues).shape).depth;
  stretch(layout.batch, layout.batch_stride, result[0]);
  if (input == kAttentionQueries || !context.attributes.has(kKeyRepeats)) {
    stretch(layout.heads, layout.head_stride, result.size() == 4 ? result[1] : result[2] / depth);
  }
  if (input == kAttentionQueries) {
    stretch(layout.positions, layout.position_stride, result[result.size() - 2]);
  }
  return layout;
}

int64_t past_length(const KernelContext& context) {
  return context.has(kAttentionPastKeys) ? context.input(kAttentionPastKeys).shape[2] : 0;
}

QueryPlace query_place(const KernelContext& context) {
  if (context.has(kAttentionTotalLength)) {
    return QueryPlace::kWithinCount;
  }
  return context.has(kAttentionKeyCounts) && !context.has(kAttentionPastKeys)
             ? QueryPlace::kAtCount
             : QueryPlace::kAfterPast;
}

int64_t present_length(const KernelContext& context, int64_t recent) {
  return context.has(kAttentionTotalLength)
             ? std::max(past_length(context), context.values<int64_t>(kAttentionTotalLength)[0])
             : past_length(context) + recent;
}

const int64_t* read_key_counts(const KernelContext& context, int64_t keys) {
  const auto* counts = context.read<int64_t>(kAttentionKeyCounts);
  for (int64_t item = 0; counts != nullptr && item < context.input(0).shape[0]; ++item) {
    if (counts[item] < 0 || counts[item] > keys) {
      fail(ErrorCode::kInvalidArgument, "{}", describe_bad_key_count(keys, counts[item]));
    }
  }
  return counts;
}

int64_t keys_within_mask(const KernelContext& context, int64_t keys) {
  if (!context.has(kAttentionMask) || context.input(kAttentionMask).shape.empty()) {
    return keys;
  }
  const int64_t columns = context.input(kAttentionMask).shape.back();
  return columns == 1 && context.attributes.flag(kBroadcastsMask) ? keys : std::min(keys, columns);
}

float hidden_score(const KernelContext& context) {
  return context.attributes.real(kHiddenScore, -std::numeric_limits<float>::infinity());
}

std::string describe_bad_key_count(int64_t keys, int64_t count) {
  return fmt::format("expected nonpad_kv_seqlen or seqlens_k + 1 from 0 to {}, found {}", keys,
                     count);
}

std::span<const OpDef> attention_ops() { return kOps; }

}  // namespace tiercel
