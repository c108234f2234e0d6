// Tensors, sequences, maps and optionals, to and from Python's arrays, lists, dicts and None.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "arrays.h"
#include "tiercel/model.h"
#include "tiercel/value.h"

namespace tiercel::python {

/// Keeps Python's arrays alive while values view them. The values hold no Python object
/// themselves, so that the engine never has to wait for the GIL to drop one.
class BorrowedArrays {
 public:
  /// `prepared` has been checked against `type` by `tiercel._inputs`, which describes its form.
  Value borrow(nanobind::handle prepared, const TypeInfo& type);

 private:
  Tensor borrow_tensor(nanobind::handle prepared, DType dtype);
  Value borrow_sequence(nanobind::handle prepared, const TypeInfo& element);

  std::vector<Array> arrays_;
};

/// None, an array, a list or a dict.
nanobind::object to_python(const Value& value);

}  // namespace tiercel::python
