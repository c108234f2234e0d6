// The loops of attention with an online softmax. A strip of queries meets the keys block by block,
// and each block rescales what the earlier ones have summed. Keys and values are read in place.
#pragma once

#include <cstdint>

#include "microkernels/microkernels.h"

namespace tiercel {

/// The most keys of a block.
inline constexpr int64_t kBlockKeys = 128;
/// The most queries of a strip: of few queries, in vectors of many, and on any instruction set.
inline constexpr int64_t kFewQueries = 3;
inline constexpr int64_t kStripVectors = 3;
inline constexpr int64_t kMostStripRows = kStripVectors * kFloatsPerLine;

/// Queries that share their keys, and what they have summed so far. Each array has room for `rows`
/// rounded up to whole vectors, and each depth for whole cache lines.
struct QueryStrip {
  int64_t rows;
  int64_t depth;
  int64_t value_depth;
  float* queries;
  float* sums;
  /// For each query: its highest score, which must start finite, and the sum of e^(score -
  /// highest).
  float* highest;
  float* totals;
};

/// Consecutive keys or values of one head.
struct HeadBlock {
  const float* data = nullptr;
  int64_t stride = 0;
  int64_t count = 0;
};

/// A block's step. `ahead` is what the next step reads, and is only prefetched.
struct BlockStep {
  HeadBlock block;
  HeadBlock ahead;
  /// Room for kBlockKeys scores of each query.
  float* scores;
};

struct StripLoops {
  /// Takes in the queries times `scale`, and clears the sums.
  void (*begin)(const QueryStrip&, const float* const* queries, float scale);
  void (*score)(const QueryStrip&, const BlockStep& keys);
  /// Adds the first `count` numbers of each query's row of `biases` to its scores.
  void (*add_biases)(const QueryStrip&, const float* const* biases, int64_t count, float* scores);
  /// Turns the scores into weights, and adds the weighted values to the sums.
  void (*absorb)(const QueryStrip&, const BlockStep& values);
  /// Writes each query's sums divided by its total.
  void (*finish)(const QueryStrip&, float* const* results);
};

/// Rows of floats of any width, to be copied as float32. The depth is of whole vectors.
struct BlockCopy {
  const void* source;
  int64_t source_stride;
  float* target;
  int64_t target_stride;
  int64_t count;
  int64_t depth;
};

struct AttentionMicrokernels {
  /// Vectors run along the depth, and scores are [query][kBlockKeys].
  StripLoops few;
  /// Each lane has a query, and scores are [key][queries, in whole vectors].
  StripLoops many;
  void (*copy_float32)(const BlockCopy&);
  void (*copy_float16)(const BlockCopy&);
  void (*copy_bfloat16)(const BlockCopy&);
};

/// Those for the instruction set of `kernels`.
AttentionMicrokernels attention_microkernels(const Microkernels& kernels);

}  // namespace tiercel
