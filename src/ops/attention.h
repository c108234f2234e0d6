// Attention as one operator, and the driver that its kernels share.
#pragma once

#include <string_view>

#include "ops/dense_math.h"
#include "ops/kernel.h"

namespace tiercel {

enum AttentionInput : size_t {
  kAttentionQueries,
  kAttentionKeys,
  kAttentionValues,
  kAttentionMask,
  kAttentionPastKeys,
  kAttentionPastValues,
  kAttentionKeyCounts,
};

enum AttentionOutput : size_t {
  kAttentionResult,
  kAttentionPresentKeys,
  kAttentionPresentValues,
  kAttentionScores,
};

/// The values of qk_matmul_output_mode: the stage after which the scores are given out.
enum class ScoreStage { kProduct, kCapped, kMasked, kSoftmax };

/// The flag of a node whose mask, if it has one column, is broadcast along the keys. Otherwise keys
/// beyond the mask's columns are hidden.
inline constexpr std::string_view kBroadcastsMask = "tiercel.broadcasts_mask";

/// For float and double. A query that sees no key gives zeros.
template <class T>
void run_attention(KernelContext& context, const DenseMath<T>& math);

}  // namespace tiercel
