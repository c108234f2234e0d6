// Attention in one pass over the keys, and the copy that joins new keys to those of the past.
#pragma once

#include <cstdint>

#include "cuda/kernels/queue.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

/// Where the rows of [batch, heads, positions, depth] start, in elements. 0 broadcasts.
struct RowStrides {
  uint32_t item = 0;
  uint32_t head = 0;
  uint32_t position = 0;

  __host__ __device__ uint32_t offset(uint32_t items, uint32_t heads, uint32_t positions) const {
    return items * item + heads * head + positions * position;
  }
};

struct HeadRows {
  const void* data = nullptr;
  RowStrides strides = {};
};

struct ScoreMask {
  /// Float32 or float16 is added to the scores, and bool chooses among them. Undefined for none.
  DType dtype = DType::kUndefined;
  HeadRows rows = {};
  /// 0 or 1.
  uint32_t key_stride = 0;
  /// What stands in for a score that is not chosen.
  float hidden_score = 0;
};

/// How many keys each item has.
struct KeyCounts {
  /// Null, or int32 or int64.
  const void* data = nullptr;
  DType dtype = DType::kUndefined;

  __device__ int64_t of(uint32_t item) const {
    return dtype == DType::kInt64 ? static_cast<const int64_t*>(data)[item]
                                  : static_cast<const int32_t*>(data)[item];
  }
};

/// Which keys a query may see at all. Others are not read.
struct KeyLimits {
  uint32_t keys = 0;
  /// No more than `keys`.
  uint32_t visible = 0;
  uint32_t past = 0;
  /// How many keys a query sees before its own position, and after it. Without a bound, far more.
  int64_t before = 0;
  int64_t after = 0;
  /// Whether an item's queries end where its count does, rather than start after `past`.
  bool ends_at_counts = false;
  /// Whether they start at the first key if the count is less than their number.
  bool starts_within_keys = false;
  /// One that exceeds `keys` is reported with that.
  KeyCounts counts = {};
  FaultReporter reporter = {};
};

/// A score for each head that shares in the softmax, but has no value.
struct Sinks {
  /// Null, or of the queries' type.
  const void* data = nullptr;
  /// 0 or 1.
  uint32_t head_stride = 0;
};

/// The result is dense and not empty. It, queries, keys and values are all float32 or all float16.
struct Attention {
  DType dtype;
  uint32_t batch;
  uint32_t heads;
  uint32_t key_heads;
  uint32_t positions;
  uint32_t depth;
  uint32_t value_depth;
  HeadRows queries;
  HeadRows keys;
  HeadRows values;
  void* result;
  RowStrides result_strides;
  float scale;
  /// None unless it is positive.
  float softcap;
  ScoreMask mask = {};
  KeyLimits limits = {};
  Sinks sinks = {};
  /// The weights, 0 or NaN, of a query whose scores are all -infinity, and of one with a score of
  /// NaN or +infinity.
  float blind_weight = 0;
  float undefined_weight = 0;
};

/// How many floats of scratch memory `launch_attention` needs.
int64_t attention_scratch_size(const Queue& queue, const Attention& attention);

void launch_attention(const Queue& queue, const Attention& attention, float* scratch);

/// Dense [batch, heads, positions, depth], from the dense past and the recent rows.
struct JoinedRows {
  int64_t element_size;
  int64_t batch;
  int64_t heads;
  int64_t positions;
  int64_t past_positions;
  int64_t recent_positions;
  int64_t depth;
  const void* past;
  /// Dense, with its axes in either order.
  HeadRows recent;
  void* output;
  /// If there are any, an item's recent rows end at its count if they can, and zeros follow them.
  KeyCounts counts = {};
};

void launch_join(const Queue& queue, const JoinedRows& rows);

}  // namespace tiercel::cuda
