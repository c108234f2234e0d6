// Shares memory between NumPy's arrays and Tiercel's values, in both directions.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

#include "tiercel/value.h"

namespace tiercel::python {

/// Keeps Python's arrays alive while values view them. The values hold no Python object
/// themselves, so that the engine never has to wait for the GIL to drop one.
class BorrowedArrays {
 public:
  /// A read-only view of None, a list, or an array that is dense, aligned and in native byte order.
  Value borrow(nanobind::handle object);

 private:
  using Array = nanobind::ndarray<nanobind::ro, nanobind::c_contig, nanobind::device::cpu>;
  std::vector<Array> arrays_;
};

/// None, a list, or a writable array that keeps the tensor's memory alive.
nanobind::object to_python(const Value& value);

}  // namespace tiercel::python
