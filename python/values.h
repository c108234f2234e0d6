// Tensors, sequences, maps and optionals, to and from Python's arrays, lists, dicts and None.
#pragma once

#include <nanobind/nanobind.h>

#include <utility>
#include <vector>

#include "arrays.h"
#include "tiercel/model.h"
#include "tiercel/session.h"
#include "tiercel/value.h"

namespace tiercel::python {

/// Each input of a run, with its prepared value.
using Feed = std::vector<std::pair<const ValueInfo*, nanobind::object>>;

/// Keeps Python's arrays alive while values view them.
class BorrowedArrays {
 public:
  /// Values that end before this object need hold no array, and then the engine never has to wait
  /// for the GIL to drop one.
  enum class Keeper { kThis, kValues };

  explicit BorrowedArrays(Keeper keeper) : keeper_(keeper) {}

  /// `prepared` is a Value, or has been checked by `tiercel._inputs`, which describes its form.
  Value borrow_input(const ValueInfo& input, nanobind::handle prepared);
  std::vector<NamedValue> borrow_feed(const Feed& feed);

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
