// Joins the new keys and values of an Attention node to those of its past, on the host.
#include <cstring>

#include "ops/attention.h"
#include "ops/cache.h"

namespace tiercel {
namespace {

/// Writes the heads of a present: some positions of the past, the new ones, and zeros.
class Joiner {
 public:
  Joiner(KernelContext& context, const CachedInput& cached, const HeadLayout& layout,
         const Operand& present)
      : recent_(context.input(cached.recent)),
        layout_(layout),
        past_(context.has(cached.past) ? &context.input(cached.past) : nullptr),
        present_(present),
        counts_(context.has(kAttentionTotalLength) ? read_key_counts(context, length()) : nullptr),
        position_bytes_(layout.depth * element_size(present.dtype)),
        is_in_place_(past_ != nullptr && past_->data == present.data) {}

  void run(ThreadPool& pool) const {
    const int64_t positions = is_in_place_ ? layout_.positions : length();
    pool.run_ranges(layout_.batch * layout_.heads, positions * position_bytes_ / 8,
                    [&](Range lines, int) {
                      for (int64_t line = lines.begin; line < lines.end; ++line) {
                        join(line);
                      }
                    });
  }

 private:
  int64_t length() const { return present_.shape[kCacheAxis]; }

  void join(int64_t line) const {
    const int64_t item = line / layout_.heads;
    const int64_t count = counts_ != nullptr ? counts_[item] : length();
    const int64_t kept = std::max<int64_t>(count - layout_.positions, 0);
    std::byte* const target = present_.at(line * line_stride(present_, kCacheAxis));
    if (kept > 0 && !is_in_place_) {
      std::memcpy(target, past_->at(line * line_stride(*past_, kCacheAxis)),
                  kept * position_bytes_);
    }
    for (int64_t position = 0; position < layout_.positions; ++position) {
      std::memcpy(target + (kept + position) * position_bytes_,
                  recent_.at(layout_.offset(item, line % layout_.heads, position)),
                  position_bytes_);
    }
    // Clearing the rest of a past of fixed capacity would cost as much as copying it.
    const int64_t written =
        std::max(kept + layout_.positions, is_in_place_ ? past_->shape[kCacheAxis] : 0);
    std::memset(target + written * position_bytes_, 0, (length() - written) * position_bytes_);
  }

  const Operand& recent_;
  const HeadLayout& layout_;
  const Operand* past_;
  const Operand& present_;
  const int64_t* counts_;  // May be null.
  int64_t position_bytes_;
  bool is_in_place_;
};

}  // namespace

Operand join_past(KernelContext& context, const CachedInput& cached) {
  const Operand& recent = context.input(cached.recent);
  const bool is_wanted = cached.present < context.outputs.size();
  if (!is_wanted && !context.has(cached.past)) {
    return {recent.dtype, recent.shape, recent.data, recent.pitch};
  }
  const HeadLayout layout = attention_layout(context, cached.recent, recent.shape);
  const int64_t length = present_length(context, layout.positions);
  Operand joined{recent.dtype, {layout.batch, layout.heads, length, layout.depth}};
  joined.data = is_wanted ? context.output(cached.present).data
                          : context.scratch<std::byte>(joined.byte_size());
  joined.pitch = is_wanted ? context.output(cached.present).pitch : 0;
  if (joined.size() > 0) {
    Joiner(context, cached, layout, joined).run(context.pool);
  }
  return joined;
}

HeadLayout joined_layout(const KernelContext& context, AttentionInput input,
                         const Operand& joined) {
  HeadLayout layout = attention_layout(context, input, joined.shape);
  if (joined.pitch != 0) {
    // A stride of 0 broadcasts.
    layout.head_stride = layout.head_stride != 0 ? joined.pitch : 0;
    layout.batch_stride = layout.batch_stride != 0 ? joined.shape[1] * joined.pitch : 0;
  }
  return layout;
}

}  // namespace tiercel
