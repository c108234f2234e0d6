// The shape rule and table row of Attention.
#include "ops/attention.h"

#include "ops/heads.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_types(ShapeContext& context) {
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

void infer_attention(ShapeContext& context) {
  infer_types(context);
  if (!all_ranks_known(context)) {
    return;
  }
  const Dims q = head_dims(context, kAttentionQueries, "q_num_heads");
  const Dims k = head_dims(context, kAttentionKeys, "kv_num_heads");
  const Dims v = head_dims(context, kAttentionValues, "kv_num_heads");
  require(may_equal(q[0], k[0]) && may_equal(q[3], k[3]),
          "expected keys with the batch and head size of the queries {}, found {}", q, k);
  require(std::equal(k.begin(), k.end() - 1, v.begin(), may_equal),
          "expected values with the batch, heads and length of the keys {}, found {}", k, v);
  require_whole_groups(q[1], k[1]);
  Dim keys = k[2];
  if (context.has(kAttentionPastKeys)) {
    const Dim past = shape_of_rank(context, kAttentionPastKeys, 4)[2];
    context.require_shape(kAttentionPastKeys, {k[0], k[1], past, k[3]});
    context.require_shape(kAttentionPastValues, {k[0], k[1], past, v[3]});
    keys = past + keys;
  }
  context.require_shape(kAttentionKeyCounts, {q[0]});
  const bool has_head_axis = context.shape(kAttentionQueries).size() == 4;
  const std::array<Dims, 4> shapes{
      has_head_axis ? Dims{q[0], q[1], q[2], v[3]} : Dims{q[0], q[2], q[1] * v[3]},
      Dims{k[0], k[1], keys, k[3]}, Dims{k[0], k[1], keys, v[3]}, Dims{q[0], q[1], q[2], keys}};
  if (context.has(kAttentionMask)) {
    check_mask(context, shapes[kAttentionScores]);
  }
  for (size_t output = 0; output < context.output_count(); ++output) {
    context.output(output).shape = shapes[output];
  }
}

void run_portable(KernelContext& context) { run_attention(context, portable_math()); }

constexpr std::array kOps{OpDef{"Attention", {3, 7, 4}, infer_attention, run_portable, kAnyRank}};

}  // namespace

std::span<const OpDef> attention_ops() { return kOps; }

}  // namespace tiercel
