// Kernels that work out each element from its position.
#pragma once

#include <cstdint>

#include "cuda/kernels/queue.h"
#include "cuda/kernels/words.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

/// `target` is aligned to 16 bytes.
void launch_fill(const Queue& queue, void* target, int64_t bytes, const Filler& filler);

/// output[i] = start + i * step, for float32, float64, int16, int32 or int64. Only the pair of
/// numbers that suits the type is read.
struct Progression {
  DType dtype;
  void* output;
  double real_start;
  double real_step;
  int64_t integer_start;
  int64_t integer_step;
};

void launch_progression(const Queue& queue, int64_t count, const Progression& progression);

/// Keeps what lies on and above a diagonal of each matrix, or on and below it. The rest is zero.
struct Triangle {
  const void* input;
  void* output;
  int element_bytes;
  Divisor rows;
  Divisor columns;
  int64_t diagonal;
  bool is_upper;
};

void launch_triangle(const Queue& queue, int64_t count, const Triangle& triangle);

/// From indices of [outer, inner] to an output of [outer, depth, inner].
struct OneHot {
  Indices indices;
  void* output;
  int element_bytes;
  Divisor depth;
  Divisor inner;
  /// Whether a negative index counts from the end.
  bool counts_back;
  Filler off;
  Filler on;
};

void launch_one_hot(const Queue& queue, int64_t count, const OneHot& one_hot);

}  // namespace tiercel::cuda
