// The products whose time goes on reading their weights: those with few rows, and those whose
// weights are narrower than float32. The weights lie in panels of `panel_width` columns.
//
// One core reads memory fastest from several distant places at once, which the processor's own
// prefetcher then runs ahead of. So a product with very few rows works on several panels at a time.
#pragma once

#include <cstddef>

#include "microkernels/microkernels.h"

namespace tiercel {

/// The most rows for which a product of floats reads several panels at once.
inline constexpr int kStreamedRows = 2;

/// They give the same sums as `Microkernels::gemm`, and take its blocks if those are of whole
/// panels. The weights are of the type that each is named after.
struct FloatPanelKernels {
  void (*float32)(const GemmBlock&);
  void (*float16)(const GemmBlock&);
  void (*bfloat16)(const GemmBlock&);
};

const FloatPanelKernels& float_panel_kernels(const Microkernels& kernels);

/// How the zero points of a block are stored. The value is the size of one.
enum class ZeroPoints { kMiddle = 0, kBytes = 1, kFloats = 4 };

/// A panel of quantised weights is a row of blocks. Each has a scale for each column, then a zero
/// point for each, and then rows of one 32-bit word for each. A word holds consecutive steps of the
/// depth, from its lowest bits on.
struct BlockFormat {
  int bits;
  /// Steps of depth. A multiple of 16.
  int64_t block;
  ZeroPoints zero_points;
  /// Whether the input is rounded to 8 bits, with a scale for each block.
  bool rounds_input;

  /// Both are for each column.
  int64_t parameter_bytes() const { return int64_t{sizeof(float)} + static_cast<int>(zero_points); }
  int64_t block_bytes() const { return parameter_bytes() + block / 8 * bits; }

  /// The steps of depth that are summed before they are scaled. Bytes are multiplied as two halves.
  int64_t chunk() const { return block % 32 != 0 || (rounds_input && bits == 8) ? 16 : 32; }
};

inline constexpr int64_t kLongestChunk = 32;

/// A chunk of one row of the input, in the form in which a product reads it. Those of all rows
/// follow each other, and then come the next ones.
struct RoundedChunk {
  int8_t values[kLongestChunk];
  float sum;
  float scale;
};

struct FloatChunk {
  float values[kLongestChunk];
  float sum;
};

/// The most rows that a product with quantised weights takes at once.
inline constexpr int64_t kMostBlockRows = 64;

/// Whole panels of quantised weights, and where their products go.
struct PanelRun {
  const std::byte* weights;
  int64_t panel_bytes;
  int64_t panels;
  int64_t depth;
  int64_t rows;
  float* output;
  int64_t output_stride;
  Epilogue epilogue;
};

template <class Chunk>
struct ChunkKernels {
  /// Cuts one row up. Its chunks are `stride` apart, here and below.
  void (*prepare)(const BlockFormat&, std::span<const float> row, Chunk* chunks, int64_t stride);
  void (*multiply)(const BlockFormat&, const Chunk* chunks, int64_t stride, const PanelRun&);
};

struct BlockPanelKernels {
  ChunkKernels<RoundedChunk> rounded;
  ChunkKernels<FloatChunk> floats;
  /// Writes the first `columns` of a panel as `Microkernels::gemm` reads them. It rounds the depth
  /// up to a multiple of 16.
  void (*widen)(const BlockFormat&, const std::byte* panel, int64_t depth, int64_t columns,
                float* target);
};

const BlockPanelKernels& block_panel_kernels(const Microkernels& kernels);

}  // namespace tiercel
