// Which keys each query of an Attention node sees, and what is added to their scores.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>

#include "ops/attention.h"

namespace tiercel {

template <class T>
class AttentionMask {
 public:
  AttentionMask(KernelContext& context, int64_t keys)
      : is_causal_(context.attributes.flag("is_causal")),
        past_(past_length(context)),
        columns_(keys_within_mask(context, keys)),
        hidden_score_(hidden_score(context)),
        key_counts_(read_key_counts(context, keys)),
        ends_at_counts_(context.has(kAttentionTotalLength)),
        queries_(context.output().shape[context.output().shape.size() - 2]),
        window_(context.attributes.integer(kAttentionWindow, 0)) {
    if (!context.has(kAttentionMask)) {
      return;
    }
    const Operand& mask = context.input(kAttentionMask);
    strides_ = mask.broadcast_strides(4);
    if (mask.dtype == DType::kBool) {
      flags_ = mask.as<uint8_t>();
    } else {
      biases_ = context.read<T>(kAttentionMask);
    }
  }

  /// No query of the item sees keys from this one on.
  int64_t limit(int64_t item) const {
    return key_counts_ != nullptr ? std::min(columns_, key_counts_[item]) : columns_;
  }

  int64_t limit(int64_t item, int64_t position) const {
    return is_causal_ ? std::min(limit(item), first_query(item) + position + 1) : limit(item);
  }

  /// The query sees no key before this one, which is never beyond its limit.
  int64_t first(int64_t item, int64_t position) const {
    const int64_t start = window_ > 0 ? first_query(item) + position + 1 - window_ : 0;
    return std::clamp<int64_t>(start, 0, limit(item, position));
  }

  /// Applies the mask input to a query's scores below its limit.
  void apply(int64_t item, int64_t head, int64_t position, T* scores) const {
    const int64_t count = limit(item, position);
    const int64_t first = item * strides_[0] + head * strides_[1] + position * strides_[2];
    if (strides_[3] != 0) {
      apply_run(first, scores, count);
      return;
    }
    for (int64_t key = 0; key < count && has_input(); ++key) {
      apply_run(first, scores + key, 1);
    }
  }

  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

 private:
  /// Where the item's first query stands among its keys.
  int64_t first_query(int64_t item) const {
    return ends_at_counts_ ? std::max<int64_t>(key_counts_[item] - queries_, 0) : past_;
  }

  bool has_input() const { return flags_ != nullptr || biases_ != nullptr; }

  void apply_run(int64_t first, T* scores, int64_t count) const {
    if (flags_ != nullptr) {
      std::transform(scores, scores + count, flags_ + first, scores,
                     [hidden = hidden_score_](T score, uint8_t is_seen) {
                       return is_seen != 0 ? score : hidden;
                     });
    } else if (biases_ != nullptr) {
      std::transform(scores, scores + count, biases_ + first, scores, std::plus());
    }
  }

  bool is_causal_;
  int64_t past_;
  int64_t columns_;
  T hidden_score_;
  const int64_t* key_counts_;
  bool ends_at_counts_;
  int64_t queries_;
  int64_t window_;
  Sizes strides_ = Sizes(4);
  const uint8_t* flags_ = nullptr;
  const T* biases_ = nullptr;
};

}  // namespace tiercel
