// Walks nested values. The leaves are the business of arrays.cc.
#include "values.h"

#include <utility>

#include "interpreter.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

/// A classifier gives a map for each row, all with one tensor of keys. Those are converted and
/// hashed once, and each dict starts as a copy of one that already has room for them.
class ResultConverter {
 public:
  nb::object convert(const Value& value) {
    switch (value.kind()) {
      case ValueKind::kTensor:
        return to_array(value.tensor());
      case ValueKind::kSequence:
        return convert_sequence(value);
      case ValueKind::kMap:
        return convert_map(value);
      default:
        return nb::none();
    }
  }

 private:
  nb::list convert_sequence(const Value& sequence) {
    return list_of(sequence.elements(), [this](const Value& element) { return convert(element); });
  }

  nb::dict convert_map(const Value& map) {
    // First, because the values may hold maps with other keys.
    const nb::list items = map.values().kind() == ValueKind::kTensor
                               ? to_scalars(map.values().tensor())
                               : convert_sequence(map.values());
    use_keys(map.keys());
    auto dict = nb::steal<nb::dict>(PyDict_Copy(blank_.ptr()));
    if (!dict.is_valid()) {
      nb::raise_python_error();
    }
    auto item = items.begin();
    for (const nb::handle key : keys_) {
      dict[key] = *item++;
    }
    return dict;
  }

  void use_keys(const Tensor& keys) {
    if (keys.data() == source_.data() && keys.size() == source_.size()) {
      return;
    }
    source_ = keys;
    keys_ = to_scalars(keys);
    blank_ = nb::dict();
    // Programs for onnxruntime count on this order when they list a dict's values.
    for (const nb::handle key : nb::module_::import_("builtins").attr("sorted")(keys_)) {
      blank_[key] = nb::none();
    }
  }

  Tensor source_;
  nb::list keys_;
  nb::dict blank_;
};

}  // namespace

Value BorrowedArrays::borrow_input(const ValueInfo& input, nb::handle prepared) {
  if (nb::inst_check(prepared) && nb::isinstance<Value>(prepared)) {
    return nb::cast<Value>(prepared);
  }
  try {
    return borrow(prepared, input.type);
  } catch (const Error& error) {
    throw Error(error.code(), "input '" + input.name + "': " + error.what());
  }
}

std::vector<NamedValue> BorrowedArrays::borrow_feed(const Feed& feed) {
  std::vector<NamedValue> inputs;
  inputs.reserve(feed.size());
  for (const auto& [input, prepared] : feed) {
    inputs.emplace_back(input->name, borrow_input(*input, prepared));
  }
  return inputs;
}

Value BorrowedArrays::borrow(nb::handle prepared, const TypeInfo& type) {
  switch (type.kind) {
    case ValueKind::kOptional:
      return prepared.is_none() ? Value() : borrow(prepared, *type.element);
    case ValueKind::kSequence:
      return borrow_sequence(prepared, *type.element);
    case ValueKind::kMap: {
      const DType key_dtype = type.dtype == DType::kString ? DType::kString : DType::kInt64;
      const nb::object values = prepared[1];
      return Value::map(borrow_tensor(prepared[0], key_dtype),
                        nb::isinstance<nb::list>(values)
                            ? borrow_sequence(values, *type.element)
                            : borrow_tensor(values, type.element->dtype));
    }
    default:
      return borrow_tensor(prepared, type.dtype);
  }
}

Tensor BorrowedArrays::borrow_tensor(nb::handle prepared, DType dtype) {
  if (dtype == DType::kString) {
    return nb::cast<Tensor>(prepared);
  }
  return to_tensor(arrays_.emplace_back(nb::cast<Array>(prepared, /*convert=*/false)), dtype,
                   keeper_ == Keeper::kValues ? keep_alive(prepared) : nullptr);
}

Value BorrowedArrays::borrow_sequence(nb::handle prepared, const TypeInfo& element) {
  std::vector<Value> elements;
  for (const nb::handle item : nb::cast<nb::list>(prepared)) {
    elements.push_back(borrow(item, element));
  }
  return Value::sequence(std::move(elements));
}

nb::object to_python(const Value& value) {
  return value.kind() == ValueKind::kTensor ? to_array(value.tensor())
                                            : ResultConverter().convert(value);
}

}  // namespace tiercel::python
