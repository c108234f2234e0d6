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
        key_counts_(context.read<int64_t>(kAttentionKeyCounts)) {
    for (int64_t item = 0; key_counts_ != nullptr && item < context.input(0).shape[0]; ++item) {
      if (key_counts_[item] < 0 || key_counts_[item] > keys) {
        fail(ErrorCode::kInvalidArgument, "{}", describe_bad_key_count(keys, key_counts_[item]));
      }
    }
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
    return is_causal_ ? std::min(limit(item), past_ + position + 1) : limit(item);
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
  Sizes strides_ = Sizes(4);
  const uint8_t* flags_ = nullptr;
  const T* biases_ = nullptr;
};

}  // namespace tiercel
