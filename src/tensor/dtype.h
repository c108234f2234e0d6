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

/// Whether a Tensor can hold the type, which is so for every one that has a name.
bool is_storable(DType dtype);

/// The type with ONNX's number `number`. Throws kUnsupported if there is none.
DType storable_dtype(int64_t number);

/// Bytes of one element inside the engine, where a string is a StringRef. Throws for packed types.
int64_t element_size(DType dtype);

/// Bytes of `count` such elements, also of a packed type.
int64_t bytes_of(DType dtype, int64_t count);

/// Of 2 to 64 bits.
bool is_integer(DType dtype);
/// The floats of 8 and 4 bits.
bool is_minifloat(DType dtype);
bool is_complex(DType dtype);
/// Bool, and every integer and float: what `convert` turns into each other.
bool is_numeric(DType dtype);
/// Whether several elements share a byte.
bool is_packed(DType dtype);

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

struct DoubleWord {
  uint64_t low;
  uint64_t high;
};

/// Calls `function` with a zero of the word that is `bytes` wide, for moving data.
template <class Function>
void with_word_type(int64_t bytes, const Function& function) {
  switch (bytes) {
    case 1:
      return function(uint8_t{});
    case 2:
      return function(uint16_t{});
    case 4:
      return function(uint32_t{});
    case sizeof(DoubleWord):
      return function(DoubleWord{});
    default:
      return function(uint64_t{});
  }
}

}  // namespace tiercel
