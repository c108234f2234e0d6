// Pad and Resize, which follow tables that the host has made for each axis.
#pragma once

#include <cstdint>

#include "cuda/kernels/queue.h"
#include "cuda/kernels/words.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

inline constexpr int kMaxPickedAxes = 8;

/// Each word of the dense target is one of the source, or the filler.
struct Picking {
  struct Axis {
    Divisor size;
    uint32_t source_stride;
    /// For each position of the target, that of the source, or -1. Null if they are the same.
    const int32_t* positions;
  };

  const void* source;
  void* target;
  uint32_t count;
  int word_bytes;
  Filler filler;
  /// The innermost comes first.
  int axis_count;
  Axis axes[kMaxPickedAxes];
};

void launch_picking(const Queue& queue, const Picking& picking);

struct alignas(8) WeightedTap {
  /// -1 in the first tap of an output that lies outside the region, and otherwise in the source.
  int32_t position;
  float weight;
};

/// From [outer, y, x, inner] to the same with other lengths along y and x.
struct Interpolation {
  struct Axis {
    uint32_t source_length;
    Divisor target_length;
    /// The taps for each position of the target: an even number.
    uint32_t width;
    const WeightedTap* taps;
  };

  /// Each is float32 or float16.
  DType source_dtype;
  DType target_dtype;
  const void* source;
  void* target;
  int64_t outer;
  Axis y;
  Axis x;
  int64_t inner;
  float outside_value;
};

void launch_interpolation(const Queue& queue, const Interpolation& interpolation);

}  // namespace tiercel::cuda
