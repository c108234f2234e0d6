#include "tiercel/value.h"

#include <array>
#include <utility>

#include "base/error.h"

namespace tiercel {

std::string_view to_string(ValueKind kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"nothing", "tensor", "sequence", "map", "optional", "sparse tensor"});
  return kNames.at(static_cast<size_t>(kind));
}

Value::Value(Tensor tensor)
    : kind_(tensor.dtype() == DType::kUndefined ? ValueKind::kNone : ValueKind::kTensor),
      tensor_(std::move(tensor)) {}

Value Value::sequence(std::vector<Value> elements) {
  Value value;
  value.kind_ = ValueKind::kSequence;
  value.elements_ = std::make_shared<const std::vector<Value>>(std::move(elements));
  return value;
}

const Tensor& Value::tensor() const {
  require(kind_ == ValueKind::kTensor, "expected tensor, found {}", to_string(kind_));
  return tensor_;
}

const std::vector<Value>& Value::elements() const {
  require(elements_ != nullptr, "expected sequence, found {}", to_string(kind_));
  return *elements_;
}

}  // namespace tiercel
