// An array as lines along one axis, which reductions, running totals and norms all work on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "cuda/kernels/queue.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

/// A dense array of [outer, length, inner]. Only `length` may be 0.
struct Lines {
  DType dtype;
  const void* values;
  int64_t outer;
  int64_t length;
  int64_t inner;
};

struct Totals {
  DType dtype;
  void* values;
};

/// Gives so many bytes of the GPU's memory, for the kernels that are being queued.
using Scratch = std::function<void*(int64_t bytes)>;

/// The element types whose totals are kept in float64.
constexpr bool is_folded_as_real(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kFloat32 || dtype == DType::kFloat64;
}

/// The element types whose totals are kept in int64.
constexpr bool is_folded_as_integer(DType dtype) {
  return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kInt8 ||
         dtype == DType::kUint8 || dtype == DType::kBool;
}

}  // namespace tiercel::cuda
