// Attention as one operator, and the driver that its kernels share.
#pragma once

#include <cmath>
#include <string>
#include <string_view>

#include "ops/dense_math.h"
#include "ops/heads.h"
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
  // Only expansions give a node those from here on.
  /// A score for each head of queries, or one for all, that shares in the softmax but has no value.
  kAttentionSinks,
  /// One integer. The present has this many positions, or the past's if that has more, and each
  /// item fills as many as its key count says. Its new keys are the last of those, and so are its
  /// queries, or the first if there are too few. What follows the new keys is zero.
  kAttentionTotalLength,
};

enum AttentionOutput : size_t {
  kAttentionResult,
  kAttentionPresentKeys,
  kAttentionPresentValues,
  kAttentionScores,
};

/// Where the keys or the values come from, and where they go once they are joined.
struct CachedInput {
  AttentionInput recent;
  AttentionInput past;
  AttentionOutput present;
};

inline constexpr CachedInput kCachedKeys{kAttentionKeys, kAttentionPastKeys, kAttentionPresentKeys};
inline constexpr CachedInput kCachedValues{kAttentionValues, kAttentionPastValues,
                                           kAttentionPresentValues};

/// The positions, in a past or a present of [batch, heads, positions, depth].
inline constexpr size_t kCacheAxis = 2;

/// The values of qk_matmul_output_mode: the stage after which the scores are given out.
enum class ScoreStage { kProduct, kCapped, kMasked, kSoftmax };

/// The flag of a node whose mask, if it has one column, is broadcast along the keys. Otherwise keys
/// beyond the mask's columns are hidden.
inline constexpr std::string_view kBroadcastsMask = "tiercel.broadcasts_mask";

/// How many keys a query sees before its own position, and after it.
struct Reach {
  /// More than there can be, yet safe to add to a position.
  static constexpr int64_t kUnbounded = int64_t{1} << 61;

  explicit Reach(const Attributes& attributes);

  int64_t before;
  int64_t after;
};

/// Where an item's queries stand among its keys.
enum class QueryPlace {
  kAfterPast,
  /// They end where its key count does, so some may stand before the first key.
  kAtCount,
  /// The same, but they start at the first key if there are too few.
  kWithinCount,
};

// Rewrites give the attributes below only to nodes with one output and no past.

/// Whose rules a node follows, as its attribute kAttentionForm says.
enum class AttentionForm {
  /// ONNX's. A query that sees no key gives zeros.
  kOperator,
  /// Those of MatMul, Add and Softmax. Batches, heads and queries broadcast among all inputs, and a
  /// query whose scores are all -infinity gives NaN.
  kFormula,
  /// The same, but weights that are NaN count as zeros.
  kGuardedFormula,
};
inline constexpr std::string_view kAttentionForm = "tiercel.form";

/// What a mask of bool puts in place of a score. By default -infinity.
inline constexpr std::string_view kHiddenScore = "tiercel.hidden_score";

/// A key is in a query's future if fewer keys follow it than queries follow the query. The first
/// number is added to such a key's score in place of the mask's element. The second replaces the
/// score, before the mask applies. A node has at most one of them, and only on the host.
inline constexpr std::string_view kFutureBias = "tiercel.future_bias";
inline constexpr std::string_view kFutureScore = "tiercel.future_score";

/// Whether the result has three axes. By default it has as many as the queries.
inline constexpr std::string_view kJoinsHeads = "tiercel.joins_heads";

/// For queries, keys and values with three axes: the first column to read, and how many.
inline constexpr std::array<std::string_view, 3> kAttentionColumns{
    "tiercel.query_columns", "tiercel.key_columns", "tiercel.value_columns"};

/// In a formula, how many neighbouring heads each head of the keys and the values stands for.
inline constexpr std::string_view kKeyRepeats = "tiercel.key_repeats";

inline AttentionForm form_of(const Attributes& attributes) {
  return static_cast<AttentionForm>(attributes.integer(kAttentionForm, 0));
}

/// The attribute with the number of heads of the queries, the keys or the values.
inline std::string_view head_count_name(size_t input) {
  return input == kAttentionQueries ? "q_num_heads" : "kv_num_heads";
}

template <class T>
T attention_scale(const Attributes& attributes, int64_t depth) {
  return attributes.has("scale") ? attributes.get<float>("scale")
                                 : 1 / std::sqrt(static_cast<T>(std::max<int64_t>(depth, 1)));
}

/// How to read the queries, keys or values, which have `shape` once they are joined to the past.
HeadLayout attention_layout(const KernelContext& context, AttentionInput input, const Sizes& shape);

/// On the host: the keys or the values, with those of the past before the new ones. They are
/// written to the present, if the node has one, and may have a pitch as in "ops/cache.h".
Operand join_past(KernelContext& context, const CachedInput& cached);
HeadLayout joined_layout(const KernelContext& context, AttentionInput input, const Operand& joined);

int64_t past_length(const KernelContext& context);
QueryPlace query_place(const KernelContext& context);
/// The number of keys once `recent` new ones are joined to the past.
int64_t present_length(const KernelContext& context, int64_t recent);
/// For the host. Null if there are none. Throws unless all are from 0 to `keys`.
const int64_t* read_key_counts(const KernelContext& context, int64_t keys);
/// How many of the keys the mask has columns for.
int64_t keys_within_mask(const KernelContext& context, int64_t keys);
float hidden_score(const KernelContext& context);
std::string describe_bad_key_count(int64_t keys, int64_t count);

/// For float and double.
template <class T>
void run_attention(KernelContext& context, const DenseMath<T>& math);

}  // namespace tiercel
