// What the kernels that only move data have in common.
#pragma once

#include <cstdint>

#include "cuda/kernels/divisor.h"

namespace tiercel::cuda {

/// In bytes.
inline constexpr int kWidestWord = 16;

/// An element, repeated to fill the widest word.
struct Filler {
  uint64_t low = 0;
  uint64_t high = 0;
};

/// An array of int64, or else of int32.
struct Indices {
  const void* data;
  bool are_wide;
};

/// An axis along which two arrays are walked in step. Lists of them start with the innermost.
struct WalkedAxis {
  Divisor size;
  int32_t source_stride;
  int32_t target_stride;
};

}  // namespace tiercel::cuda
