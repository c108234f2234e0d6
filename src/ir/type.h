// What is known about a value before it is computed.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "ir/dim.h"
#include "tensor/dtype.h"
#include "tiercel/value.h"

namespace tiercel {

/// The most elements that `Type::contents` follows.
inline constexpr int64_t kMaxContents = 64;

/// How deep graphs, and types, may lie within each other. It bounds all that recurses over them.
inline constexpr int kMaxNesting = 32;

inline void check_nesting(int depth) {
  if (depth > kMaxNesting) {
    fail(ErrorCode::kUnsupported, "graphs or types are nested more than {} deep", kMaxNesting);
  }
}

struct Type {
  ValueKind kind = ValueKind::kTensor;
  /// A tensor's elements, or a map's keys.
  DType dtype = DType::kUndefined;
  /// Absent for all but tensors, and where not even the rank is known.
  std::optional<Dims> shape = {};
  /// The elements of a small integer tensor, where they are known: that is how sizes flow from a
  /// Shape node to the Reshape that uses them.
  std::optional<Dims> contents = {};
  /// What a sequence, map or optional holds. It has no shape.
  std::shared_ptr<const Type> element = {};

  static Type tensor(DType dtype, std::optional<Dims> shape = std::nullopt) {
    return {ValueKind::kTensor, dtype, std::move(shape)};
  }
  static Type sequence(const Type& element) { return holding(ValueKind::kSequence, element); }
  static Type optional(const Type& element) { return holding(ValueKind::kOptional, element); }
  static Type map(DType key, const Type& element) { return holding(ValueKind::kMap, element, key); }
  static Type holding(ValueKind kind, const Type& element, DType key = DType::kUndefined) {
    check_nesting(element.nesting() + 1);
    return {kind, key, {}, {}, std::make_shared<const Type>(element.without_shape())};
  }

  /// How many sequences, maps and optionals lie round the tensors.
  int nesting() const { return element ? element->nesting() + 1 : 0; }

  Type without_shape() const { return {kind, dtype, {}, {}, element}; }

  /// Whether the two differ in nothing but shapes.
  bool is_like(const Type& other) const {
    return kind == other.kind && dtype == other.dtype &&
           (!element || element->is_like(*other.element));
  }

  bool is_tensor() const { return kind == ValueKind::kTensor; }
  bool has_rank(size_t rank) const { return shape && shape->size() == rank; }
  /// Whether the shape follows from those of the graph's inputs, so that memory can be planned.
  bool is_early() const { return shape && !any_late(*shape); }
  /// Whether the two are known to have one element type and one shape in every run.
  bool is_same_tensor_type(const Type& other) const {
    return shape && dtype == other.dtype && shape == other.shape;
  }
};

/// "float32[N, 3]", "float32[...]", "sequence<int64[...]>".
std::string to_string(const Type& type);

}  // namespace tiercel

template <>
struct fmt::formatter<tiercel::Type> : tiercel::ToStringFormatter {};
