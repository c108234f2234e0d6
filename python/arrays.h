// Shares memory between NumPy's arrays and Tiercel's tensors, in both directions.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <optional>
#include <variant>

#include "tiercel/tensor.h"

namespace tiercel::python {

using Array = nanobind::ndarray<nanobind::ro, nanobind::c_contig, nanobind::device::cpu>;

/// Nothing for strings and the packed types.
std::optional<nanobind::dlpack::dtype> to_dlpack(DType dtype);

/// The type of the NumPy array in which numbers cross over.
nanobind::dlpack::dtype to_carrier(DType dtype);

/// Reads an array that is dense, aligned and in native byte order as elements of `dtype`. The
/// result is a read-only view, except for the 4- and 2-bit types, which must be packed.
Tensor to_tensor(const Array& array, DType dtype, std::shared_ptr<const void> owner = nullptr);

/// Throws past NumPy's limits, where nanobind aborts or overflows.
void require_numpy_shape(const Shape& shape, int64_t element_bytes);

/// A tensor of `items`, or the index of the first that is neither bytes nor an encodable str.
std::variant<Tensor, size_t> encode_strings(const nanobind::list& items, const Shape& shape);

/// A writable array that keeps the tensor's memory alive. Strings become objects.
nanobind::object to_array(const Tensor& tensor);

/// The elements in a flat list, as Python's own numbers and strings.
nanobind::list to_scalars(const Tensor& tensor);

template <class Elements, class Convert>
nanobind::list list_of(const Elements& elements, const Convert& convert) {
  nanobind::list items;
  for (const auto& element : elements) {
    items.append(convert(element));
  }
  return items;
}

}  // namespace tiercel::python
