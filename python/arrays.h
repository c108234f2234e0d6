// Shares memory between NumPy's arrays and Tiercel's tensors, in both directions.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <variant>

#include "tiercel/tensor.h"

namespace tiercel::python {

using Array = nanobind::ndarray<nanobind::ro, nanobind::c_contig, nanobind::device::cpu>;

/// Reads an array that is dense, aligned and in native byte order as elements of `dtype`. The
/// result is a read-only view, except for the 4- and 2-bit types, which must be packed.
Tensor to_tensor(const Array& array, DType dtype);

/// A tensor of `items`, or the index of the first that is neither bytes nor an encodable str.
std::variant<Tensor, size_t> encode_strings(const nanobind::list& items, const Shape& shape);

/// A writable array that keeps the tensor's memory alive. Strings become objects.
nanobind::object to_array(const Tensor& tensor);

/// The elements in a flat list, as Python's own numbers and strings.
nanobind::list to_scalars(const Tensor& tensor);

}  // namespace tiercel::python
