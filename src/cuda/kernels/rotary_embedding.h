// Turns pairs of a head's elements by angles that depend on the position.
#pragma once

#include <cstdint>

#include "cuda/kernels/attention.h"
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/queue.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

/// All is dense, and the input is not empty. It and the tables are float32 or float16.
struct RotaryEmbedding {
  DType dtype;
  int64_t batch;
  int64_t heads;
  int64_t positions;
  int64_t depth;
  /// Whether the heads come before the positions.
  bool has_head_axis;
  bool is_interleaved;
  const void* input;
  void* output;
  /// The tables are [table_rows, pairs].
  const void* cosines;
  const void* sines;
  int64_t table_rows;
  int64_t pairs;
  /// How items and positions count the entries of `rows`, or without that the rows of the tables.
  int64_t item_stride;
  int64_t position_stride;
  /// Null, or int32 or int64. One that is out of range is reported after `table_rows`.
  const void* rows = nullptr;
  DType row_dtype = DType::kUndefined;
  FaultReporter reporter = {};
};

void launch_rotary_embedding(const Queue& queue, const RotaryEmbedding& embedding);

/// Copies heads to dense outputs of [batch, heads, positions, depth], and turns some on the way.
struct SplitHeads {
  static constexpr int kMostParts = 3;

  struct Part {
    void* output;
    uint32_t size;
    uint32_t first_column;
    Divisor heads;
    /// How many pairs of each head's first elements are turned.
    uint32_t pairs;
  };

  DType dtype;
  Divisor positions;
  Divisor depth;
  HeadRows input;
  HeadRows cosines = {};
  HeadRows sines = {};
  bool is_interleaved = false;
  /// Whether the tables have an angle for each element rather than for each pair.
  bool has_own_angles = false;
  int part_count = 0;
  Part parts[kMostParts] = {};
};

void launch_split_heads(const Queue& queue, const SplitHeads& split);

}  // namespace tiercel::cuda
