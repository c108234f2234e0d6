// From the products of queries and keys to the weights of the values: masks, and a softmax that
// takes the keys a few at a time.
#pragma once

#include "cuda/kernels/attention.h"
#include "cuda/kernels/attention_products.cuh"

namespace tiercel::cuda {

/// Which keys the queries of one item see.
struct ItemKeys {
  /// None sees keys from this one on.
  uint32_t limit;
  /// Where the first query stands among them, or before them.
  int32_t first_query;

  __device__ uint32_t clamped(int64_t key) const {
    return key < 0 ? 0 : key < limit ? static_cast<uint32_t>(key) : limit;
  }

  __device__ uint32_t end(const KeyLimits& limits, uint32_t position) const {
    return clamped(int64_t{first_query} + position + limits.after + 1);
  }

  __device__ uint32_t start(const KeyLimits& limits, uint32_t position) const {
    return clamped(int64_t{first_query} + position - limits.before);
  }
};

__device__ inline ItemKeys keys_of_item(const Attention& attention, uint32_t item) {
  const KeyLimits& limits = attention.limits;
  const auto past = static_cast<int32_t>(limits.past);
  if (limits.counts.data == nullptr) {
    return {limits.visible, past};
  }
  const int64_t given = limits.counts.of(item);
  if (given < 0 || given > limits.keys) {
    if (threadIdx.x == 0) {
      report(limits.reporter, limits.keys, given);
    }
    return {0, 0};
  }
  const int32_t first =
      limits.ends_at_counts ? static_cast<int32_t>(given - attention.positions) : past;
  return {min(limits.visible, static_cast<uint32_t>(given)),
          limits.starts_within_keys && first < 0 ? 0 : first};
}

/// Those of a thread's keys in a tile that a query sees.
struct SeenKeys {
  int start;
  int end;
};

/// Where a thread's rows of the mask lie, and the keys outside which they hide all.
struct MaskRows {
  uint32_t offsets[kOwnRows];
  uint32_t starts[kOwnRows];
  uint32_t limits[kOwnRows];

  __device__ SeenKeys seen(int row, uint32_t first_key) const {
    return {static_cast<int>(starts[row] - min(first_key, starts[row])),
            static_cast<int>(limits[row] - min(first_key, limits[row]))};
  }
};

template <class T>
__device__ void read_mask_as(const ScoreMask& mask, const MaskRows& rows, uint32_t first,
                             OwnScores& entries) {
  constexpr int kCount = sizeof(T) < 4 ? kOwnKeys : kOwnKeys / 2;
  const T* data = static_cast<const T*>(mask.rows.data);
  if (mask.key_stride == 1 && (rows.offsets[0] | rows.offsets[1]) % kCount == 0 &&
      first + kOwnKeys <= min(rows.limits[0], rows.limits[1])) {
#pragma unroll
    for (int start = 0; start < kOwnRows * kOwnKeys; start += kCount) {
      const int row = start / kOwnKeys;
      const auto pack = load_pack<kCount>(data + rows.offsets[row] + first + start % kOwnKeys);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        entries[row][start % kOwnKeys + i] = static_cast<float>(pack.items[i]);
      }
    }
    return;
  }
#pragma unroll
  for (int index = 0; index < kOwnRows * kOwnKeys; ++index) {
    const int row = index / kOwnKeys;
    const uint32_t key = first + index % kOwnKeys;
    if (key < rows.limits[row]) {
      entries[row][index % kOwnKeys] =
          static_cast<float>(data[rows.offsets[row] + key * mask.key_stride]);
    }
  }
}

/// The entries for a thread's keys from `first` on. Those beyond the limits are left alone.
__device__ inline void read_mask(const ScoreMask& mask, const MaskRows& rows, uint32_t first,
                                 OwnScores& entries) {
  if (mask.dtype == DType::kFloat16) {
    read_mask_as<__half>(mask, rows, first, entries);
  } else if (mask.dtype == DType::kFloat32) {
    read_mask_as<float>(mask, rows, first, entries);
  } else if (mask.dtype == DType::kBool) {
    read_mask_as<uint8_t>(mask, rows, first, entries);
  }
}

/// Scales, caps and masks a thread's products for one query.
__device__ inline void finish_scores(const Attention& attention, const float (&entries)[kOwnKeys],
                                     SeenKeys seen, float (&scores)[kOwnKeys]) {
#pragma unroll
  for (int own = 0; own < kOwnKeys; ++own) {
    scores[own] *= attention.scale;
  }
  if (attention.softcap > 0) {
    const float inverse = 1 / attention.softcap;
#pragma unroll
    for (int own = 0; own < kOwnKeys; ++own) {
      scores[own] = attention.softcap * tanhf(scores[own] * inverse);
    }
  }
  const bool chooses = attention.mask.dtype == DType::kBool;
#pragma unroll
  for (int own = 0; own < kOwnKeys; ++own) {
    const float chosen = entries[own] != 0 ? scores[own] : attention.mask.hidden_score;
    const float masked = chooses ? chosen : scores[own] + entries[own];
    scores[own] = own >= seen.start && own < seen.end ? masked : -INFINITY;
  }
}

/// The state of a softmax over some of the keys.
///
/// A weight that is NaN goes into the total, but not into the sums of values. These therefore stay
/// what they must be if the row's weights are to count as zeros.
struct PartialSoftmax {
  /// The largest score, against which all are weighed.
  float top = -INFINITY;
  float total = 0;

  __device__ float weight_of(float score) const {
    constexpr float kLog2OfE = 1.4426950408889634F;
    // The difference comes first, since a score near the lowest float would overflow.
    return exp2f((score - (top == -INFINITY ? 0 : top)) * kLog2OfE);
  }

  /// Makes room for a score, and gives the factor for the sums so far.
  __device__ float raise_to(float score) {
    const float old_top = top;
    top = fmaxf(top, score);
    const float factor = fmaxf(weight_of(old_top), 0);
    total *= factor;
    return factor;
  }

  /// Takes in a score that is no larger than `top`, and gives its weight.
  __device__ float add(float score, float count = 1) {
    const float weight = weight_of(score);
    total += weight * count;
    return fmaxf(weight, 0);
  }

  /// What turns the sums into the result, once all keys are in.
  __device__ float final_factor(const Attention& attention) const {
    if (total > 0) {
      return 1 / total;
    }
    return total == 0 ? attention.blind_weight : attention.undefined_weight;
  }
};

/// A run of one query's sums of values, over some of the keys.
template <int kCount>
struct PartialSums {
  PartialSoftmax softmax = {};
  float sums[kCount] = {};

  __device__ void merge(const PartialSoftmax& other, const float* other_sums) {
    const float own_factor = softmax.raise_to(other.top);
    const float other_factor = softmax.add(other.top, other.total);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      sums[i] = sums[i] * own_factor + other_sums[i] * other_factor;
    }
  }
};

}  // namespace tiercel::cuda
