// Facts about element types, and dispatch from a DType to the C++ type that stores it.
#pragma once

#include <cstdint>
#include <type_traits>

#include "base/error.h"
#include "tiercel/dtype.h"

template <>
struct fmt::formatter<tiercel::DType> : tiercel::ToStringFormatter {};

namespace tiercel {

/// Bits of one element; 0 for strings and unknown types.
int bit_width(DType dtype);

/// Whether a Tensor can hold the type.
bool is_storable(DType dtype);

/// Bytes of one element. Throws kUnsupported unless the type is storable.
int64_t element_size(DType dtype);

bool is_integer(DType dtype);

/// The type in which arithmetic on `dtype` is done: float32, float64, int64 or uint64.
DType compute_dtype(DType dtype);

/// Calls `function` with a zero of the compute type of `dtype`.
template <class Function>
void with_compute_type(DType dtype, const Function& function) {
  switch (compute_dtype(dtype)) {
    case DType::kFloat32:
      return function(float{});
    case DType::kFloat64:
      return function(double{});
    case DType::kUint64:
      return function(uint64_t{});
    default:
      return function(int64_t{});
  }
}

/// Calls `function` with a zero of float where that holds `dtype` exactly, else of double.
template <class Function>
void with_float_type(DType dtype, const Function& function) {
  if (compute_dtype(dtype) == DType::kFloat32) {
    function(float{});
  } else {
    function(double{});
  }
}

/// Calls `function` with a zero of the unsigned integer that is `bytes` wide, for moving data.
template <class Function>
void with_word_type(int64_t bytes, const Function& function) {
  switch (bytes) {
    case 1:
      return function(uint8_t{});
    case 2:
      return function(uint16_t{});
    case 4:
      return function(uint32_t{});
    default:
      return function(uint64_t{});
  }
}

}  // namespace tiercel
