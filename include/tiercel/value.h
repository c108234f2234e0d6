// What a model takes and gives: tensors, and sequences and maps of them, nested to any depth.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tiercel/export.h"
#include "tiercel/tensor.h"

namespace tiercel {

/// A Model can describe every kind. A Value is one of the first four: an optional is the value
/// that it contains, or nothing.
enum class ValueKind { kNone, kTensor, kSequence, kMap, kOptional, kSparseTensor };

TIERCEL_API std::string_view to_string(ValueKind kind);

/// A handle, like Tensor: copies share their contents. Sequences and maps share the tensors that
/// they are made of, and never change. "tiercel/containers.h" converts standard containers.
class TIERCEL_API Value {
 public:
  /// Nothing, which is also an absent optional.
  Value() = default;
  Value(Tensor tensor);  // NOLINT(google-explicit-constructor): a tensor is a value.

  static Value sequence(std::vector<Value> elements);
  /// `keys` has one axis of distinct int64s or strings. `values` is a tensor with one axis, whose
  /// elements are the keys' scalars, or else a sequence with an element for each key.
  static Value map(const Tensor& keys, Value values);

  ValueKind kind() const { return kind_; }

  /// Throws unless the value is a tensor.
  const Tensor& tensor() const;

  /// Short for `tensor().span<T>()`.
  template <class T>
  std::span<const T> span() const {
    return tensor().span<T>();
  }

  /// Throws unless the value is a sequence. The span lasts as long as the value.
  std::span<const Value> elements() const;

  /// The keys and values that `map` was given. Both throw unless the value is a map.
  const Tensor& keys() const;
  const Value& values() const;

 private:
  struct Items;
  friend struct ValueAccess;

  void expect_kind(ValueKind expected) const;

  ValueKind kind_ = ValueKind::kNone;
  Tensor tensor_;
  std::shared_ptr<Items> items_;
  size_t count_ = 0;
};

}  // namespace tiercel
