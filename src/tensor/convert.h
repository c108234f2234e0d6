// Conversion between element types, by the rules of ONNX's Cast.
#pragma once

#include <cstdint>
#include <vector>

#include "tiercel/tensor.h"

namespace tiercel {

/// Converts `count` elements. `source` need not be aligned, so this is also how the constants of a
/// mapped file are read. Floats round to nearest even, or toward zero into an integer, where NaN
/// becomes 0; integers wrap.
void convert(DType from, const void* source, DType to, void* target, int64_t count);

/// One element of an array of `dtype`, as a T.
template <class T>
T element_as(DType dtype, const void* data) {
  T value{};
  convert(dtype, data, dtype_of<T>(), &value, 1);
  return value;
}

template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  convert(tensor.dtype(), tensor.data(), dtype_of<T>(), values.data(), std::ssize(values));
  return values;
}

/// A new tensor of `dtype` that holds `values`, which must fill `shape`.
template <class T>
Tensor make_tensor(const std::vector<T>& values, const Shape& shape, DType dtype = dtype_of<T>()) {
  return Tensor::borrow(values, shape).to(dtype);
}

}  // namespace tiercel
