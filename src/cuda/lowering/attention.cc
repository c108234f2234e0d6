// Attention on the GPU, without the output of scores.
#include "cuda/kernels/attention.h"

#include "cuda/lowering.h"
#include "ops/attention.h"

namespace tiercel::cuda {
namespace {

uint32_t narrow(int64_t size) { return static_cast<uint32_t>(size); }

RowStrides row_strides(const Sizes& strides) {
  return {narrow(strides[0]), narrow(strides[1]), narrow(strides[2])};
}

HeadRows rows_of(const Operand& operand, const HeadLayout& layout) {
  return {operand.size() > 0 ? operand.at(layout.first) : nullptr, row_strides(layout.strides())};
}

KeyCounts key_counts(const KernelContext& context) {
  const Operand& counts = context.input(kAttentionKeyCounts);
  return {counts.data, counts.dtype};
}

/// The keys or the values, with those of the past before the new ones.
Operand join_past(KernelContext& context, CudaStream& stream, const CachedInput& cached) {
  const Operand& recent = context.input(cached.recent);
  const bool is_wanted = cached.present < context.outputs.size();
  if (!is_wanted && !context.has(cached.past)) {
    return {recent.dtype, recent.shape, recent.data};
  }
  const HeadLayout layout = attention_layout(context, cached.recent, recent.shape);
  const int64_t past = past_length(context);
  const int64_t length = present_length(context, layout.positions);
  Operand joined{recent.dtype, {layout.batch, layout.heads, length, layout.depth}};
  if (joined.size() > kMaxElements) {
    fail(ErrorCode::kUnsupported, "expected at most {} elements for the GPU, found a cache of {}",
         kMaxElements, joined.shape);
  }
  if (joined.size() > 0) {
    joined.data =
        is_wanted ? context.output(cached.present).data : stream.scratch(joined.byte_size());
    launch_join(stream.queue(),
                {.element_size = element_size(joined.dtype),
                 .batch = layout.batch,
                 .heads = layout.heads,
                 .positions = length,
                 .past_positions = past,
                 .recent_positions = layout.positions,
                 .depth = layout.depth,
                 .past = past > 0 ? context.input(cached.past).data : nullptr,
                 .recent = rows_of(recent, layout),
                 .output = joined.data,
                 .counts = context.has(kAttentionTotalLength) ? key_counts(context) : KeyCounts{}});
  }
  return joined;
}

ScoreMask mask_of(const KernelContext& context) {
  if (!context.has(kAttentionMask)) {
    return {};
  }
  const Operand& mask = context.input(kAttentionMask);
  const Sizes strides = mask.broadcast_strides(4);
  return {mask.dtype, {mask.data, row_strides(strides)}, narrow(strides[3]), hidden_score(context)};
}

Sinks sinks_of(const KernelContext& context) {
  if (!context.has(kAttentionSinks)) {
    return {};
  }
  const Operand& sinks = context.input(kAttentionSinks);
  return {sinks.data, sinks.size() > 1 ? 1U : 0U};
}

class AttentionKernel final : public CudaKernel {
 public:
  explicit AttentionKernel(const Node& node) : site_{node.origin.text, describe_bad_key_count} {}

  std::string_view name() const override { return "attention"; }

 private:
  void queue(KernelContext& context, CudaStream& stream) const override {
    const Operand keys = join_past(context, stream, kCachedKeys);
    const Operand values = join_past(context, stream, kCachedValues);
    if (context.output().size() == 0) {
      return;
    }
    const Operand& queries = context.input(kAttentionQueries);
    const HeadLayout query_layout = attention_layout(context, kAttentionQueries, queries.shape);
    const HeadLayout key_layout = attention_layout(context, kAttentionKeys, keys.shape);
    const HeadLayout value_layout = attention_layout(context, kAttentionValues, values.shape);
    const HeadLayout result_layout(context.output().shape, query_layout.heads);
    const AttentionForm form = form_of(context.attributes);
    constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
    const Attention attention{
        .dtype = queries.dtype,
        .batch = narrow(query_layout.batch),
        .heads = narrow(query_layout.heads),
        .key_heads = narrow(key_layout.heads),
        .positions = narrow(query_layout.positions),
        .depth = narrow(query_layout.depth),
        .value_depth = narrow(value_layout.depth),
        .queries = rows_of(queries, query_layout),
        .keys = rows_of(keys, key_layout),
        .values = rows_of(values, value_layout),
        .result = context.output().data,
        .result_strides = row_strides(result_layout.strides()),
        .scale = attention_scale<float>(context.attributes, query_layout.depth),
        .softcap = context.attributes.real("softcap", 0),
        .mask = mask_of(context),
        .limits = limits_of(context, stream, key_layout.positions),
        .sinks = sinks_of(context),
        .blind_weight = form == AttentionForm::kFormula && key_layout.positions > 0 ? kNaN : 0,
        .undefined_weight = form == AttentionForm::kGuardedFormula ? 0 : kNaN};
    const int64_t scratch = attention_scratch_size(stream.queue(), attention);
    launch_attention(stream.queue(), attention,
                     scratch > 0 ? stream.scratch<float>(scratch) : nullptr);
  }

  KeyLimits limits_of(const KernelContext& context, CudaStream& stream, int64_t keys) const {
    const Reach reach(context.attributes);
    const QueryPlace place = query_place(context);
    KeyLimits limits{.keys = narrow(keys),
                     .visible = narrow(keys_within_mask(context, keys)),
                     .past = narrow(past_length(context)),
                     .before = reach.before,
                     .after = reach.after,
                     .ends_at_counts = place != QueryPlace::kAfterPast,
                     .starts_within_keys = place == QueryPlace::kWithinCount};
    if (context.has(kAttentionKeyCounts)) {
      limits.counts = key_counts(context);
      limits.reporter = stream.reporter(site_);
    }
    return limits;
  }

  FaultSite site_;
};

bool supports(const Graph& graph, const Node& node) {
  if (node.op != "Attention" || node.outputs.size() > kAttentionScores) {
    return false;
  }
  const DType dtype = graph.type(node.inputs[kAttentionQueries]).dtype;
  const ValueId mask = node.input(kAttentionMask);
  const DType mask_dtype = mask == kAbsent ? DType::kBool : graph.type(mask).dtype;
  const ValueId sinks = node.input(kAttentionSinks);
  return is_gpu_float(dtype) && (sinks == kAbsent || graph.type(sinks).dtype == dtype) &&
         graph.type(node.inputs[kAttentionValues]).dtype == dtype &&
         (mask_dtype == DType::kBool || is_gpu_float(mask_dtype));
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  return std::make_unique<AttentionKernel>(request.node);
}

}  // namespace

Lowering attention_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
