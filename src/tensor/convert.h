// Conversion between element types, by the rules of ONNX's Cast.
#pragma once

#include <cstdint>
#include <vector>

#include "tensor/tensor_access.h"
#include "tiercel/tensor.h"

namespace tiercel {

/// How numbers become floats of 8 bits.
struct CastMode {
  enum class Rounding { kUp, kDown, kNearest };

  /// Whether a number beyond the range becomes the largest, rather than infinity or NaN.
  bool saturate = true;
  /// For float8_e8m0fnu alone.
  Rounding rounding = Rounding::kUp;
};

/// Converts `count` elements. `source` need not be aligned, so this is also how the constants of a
/// mapped file are read. Floats round to nearest even, but toward zero into an integer of 8 bits or
/// more, where NaN becomes 0; integers wrap. Packed arrays start on a byte. Strings are StringRefs,
/// which can be copied and parsed, but not made.
void convert(DType from, const void* source, DType to, void* target, int64_t count,
             CastMode mode = {});

/// Drops the low `shift` bits, rounding to nearest even.
inline uint32_t shift_rounded(uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1U + ((bits >> shift) & 1U)) >> shift;
}

/// One element of an array of `dtype`, as a T.
template <class T>
T element_as(DType dtype, const void* data) {
  T value{};
  convert(dtype, data, dtype_of<T>(), &value, 1);
  return value;
}

template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  static_assert(std::is_trivial_v<T>);
  std::vector<T> values(tensor.size());
  convert(tensor.dtype(), TensorAccess::elements(tensor), dtype_of<T>(), values.data(),
          std::ssize(values));
  return values;
}

/// A new tensor of `dtype` that holds `values`, which must fill `shape`.
template <class T>
Tensor make_tensor(const std::vector<T>& values, const Shape& shape, DType dtype = dtype_of<T>()) {
  return Tensor::borrow(values, shape).to(dtype);
}

}  // namespace tiercel
