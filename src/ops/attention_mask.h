// Which keys each query of an Attention node sees, and what is added to their scores.
#pragma once

#include <algorithm>
#include <limits>

#include "ops/attention.h"

namespace tiercel {

struct Query {
  int64_t item;
  int64_t head;
  int64_t position;
};

template <class T>
class AttentionMask {
 public:
  /// The node's input, which has flags or biases, or neither if it was left out.
  struct Input {
    const uint8_t* flags = nullptr;
    const T* biases = nullptr;
    Sizes strides = Sizes(4);
    /// What a flag of 0 puts in place of a score.
    T hidden_score;

    bool is_given() const { return flags != nullptr || biases != nullptr; }
    int64_t row(const Query& query) const {
      return query.item * strides[0] + query.head * strides[1] + query.position * strides[2];
    }
  };

  AttentionMask(KernelContext& context, int64_t keys)
      : input_{.hidden_score = hidden_score(context)},
        reach_(context.attributes),
        past_(past_length(context)),
        keys_(keys),
        columns_(keys_within_mask(context, keys)),
        key_counts_(read_key_counts(context, keys)),
        place_(query_place(context)),
        queries_(context.output().shape[context.output().shape.size() - 2]),
        future_bias_(context.attributes.find<float>(kFutureBias)),
        future_score_(context.attributes.find<float>(kFutureScore)) {
    if (!context.has(kAttentionMask)) {
      return;
    }
    const Operand& mask = context.input(kAttentionMask);
    input_.strides = mask.broadcast_strides(4);
    if (mask.dtype == DType::kBool) {
      input_.flags = mask.as<uint8_t>();
    } else {
      input_.biases = context.read<T>(kAttentionMask);
    }
  }

  const Input& input() const { return input_; }

  /// No query of the item sees keys from this one on.
  int64_t limit(int64_t item) const {
    return key_counts_ != nullptr ? std::min(columns_, key_counts_[item]) : columns_;
  }

  int64_t limit(int64_t item, int64_t position) const {
    return std::clamp<int64_t>(first_query(item) + position + reach_.after + 1, 0, limit(item));
  }

  /// The query sees no key before this one, which is never beyond its limit.
  int64_t first(int64_t item, int64_t position) const {
    const int64_t start = first_query(item) + position - reach_.before;
    return std::clamp<int64_t>(start, 0, limit(item, position));
  }

  /// The node's kFutureBias or kFutureScore. Null if it has neither.
  const float* future_number() const {
    return future_bias_ != nullptr ? future_bias_ : future_score_;
  }

  /// That number applies to the keys from this one on.
  int64_t future(int64_t position) const {
    return future_number() != nullptr ? std::max<int64_t>(position + keys_ - queries_ + 1, 0)
                                      : keys_;
  }

  /// Applies the input and the future to a query's scores, which lie `step` apart, for some keys
  /// below its limit.
  void apply(const Query& query, Range keys, T* scores, int64_t step) const {
    const int64_t count = keys.size();
    const int64_t known = std::clamp<int64_t>(future(query.position) - keys.begin, 0, count);
    for (int64_t key = known; key < count; ++key) {
      T& score = scores[key * step];
      score = future_bias_ != nullptr ? score + *future_bias_ : *future_score_;
    }
    const int64_t stride = input_.strides[3];
    const int64_t start = input_.row(query) + keys.begin * stride;
    const int64_t masked = future_bias_ != nullptr ? known : count;
    for (int64_t key = 0; key < masked && input_.flags != nullptr; ++key) {
      T& score = scores[key * step];
      score = input_.flags[start + key * stride] != 0 ? score : input_.hidden_score;
    }
    for (int64_t key = 0; key < masked && input_.biases != nullptr; ++key) {
      scores[key * step] += input_.biases[start + key * stride];
    }
  }

  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

 private:
  /// Where the item's first query stands among its keys.
  int64_t first_query(int64_t item) const {
    const int64_t first = place_ == QueryPlace::kAfterPast ? past_ : key_counts_[item] - queries_;
    return place_ == QueryPlace::kWithinCount ? std::max<int64_t>(first, 0) : first;
  }

  Input input_;
  Reach reach_;
  int64_t past_;
  int64_t keys_;
  int64_t columns_;
  const int64_t* key_counts_;
  QueryPlace place_;
  int64_t queries_;
  const float* future_bias_;
  const float* future_score_;
};

}  // namespace tiercel
