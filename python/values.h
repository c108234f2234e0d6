// Tensors, sequences, maps and optionals, to and from Python's arrays, lists, dicts and None.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "arrays.h"
#include "tiercel/model.h"
#include "tiercel/value.h"

namespace tiercel::python {

/// Keeps Python's arrays alive while values view them.
class BorrowedArrays {
 public:
  /// Values that end before this object need hold no array, and then the engine never has to wait
  /// for the GIL to drop one.
  enum class Keeper { kThis, kValues };

  explicit BorrowedArrays(Keeper keeper) : keeper_(keeper) {}

  /// `prepared` is a Value, or has been checked by `tiercel._inputs`, which describes its form.
  Value borrow_input(const ValueInfo& input, nanobind::handle prepared);

 private:
  Value borrow(nanobind::handle prepared, const TypeInfo& type);
  Tensor borrow_tensor(nanobind::handle prepared, DType dtype);
  Value borrow_sequence(nanobind::handle prepared, const TypeInfo& element);

  Keeper keeper_;
  std::vector<Array> arrays_;
};

/// None, an array, a list or a dict.
nanobind::object to_python(const Value& value);

}  // namespace tiercel::python
