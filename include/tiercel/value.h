// What a model takes and gives: a tensor, or a sequence of values.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tiercel/export.h"
#include "tiercel/tensor.h"

namespace tiercel {

/// A Model can describe every kind; a Value holds nothing, a tensor or a sequence.
enum class ValueKind { kNone, kTensor, kSequence, kMap, kOptional, kSparseTensor };

TIERCEL_API std::string_view to_string(ValueKind kind);

/// A handle, like Tensor: copies share their contents.
class TIERCEL_API Value {
 public:
  Value() = default;
  Value(Tensor tensor);  // NOLINT(google-explicit-constructor): a tensor is a value.
  static Value sequence(std::vector<Value> elements);

  ValueKind kind() const { return kind_; }

  /// Throws unless the value is a tensor.
  const Tensor& tensor() const;

  /// Short for `tensor().span<T>()`.
  template <class T>
  std::span<const T> span() const {
    return tensor().span<T>();
  }

  /// Throws unless the value is a sequence.
  const std::vector<Value>& elements() const;

 private:
  ValueKind kind_ = ValueKind::kNone;
  Tensor tensor_;
  std::shared_ptr<const std::vector<Value>> elements_;
};

}  // namespace tiercel
