// What a shape rule reads and writes. One rule serves symbols at compile time and numbers at run
// time, and at run time it must not allocate.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "ir/attributes.h"
#include "ir/graph.h"
#include "ir/type.h"

namespace tiercel {

inline constexpr int64_t kMaxRank = 64;

struct ShapeInput {
  const Type* type = nullptr;  ///< Null if the input was left out.
  const void* data = nullptr;  ///< Null unless the elements can be read. May be unaligned.
};

class ShapeContext {
 public:
  /// `pool` is null at run time.
  ShapeContext(const Attributes& attributes, std::span<const ShapeInput> inputs,
               std::span<Type> outputs, DimPool* pool,
               std::span<const std::shared_ptr<Graph>> subgraphs = {})
      : attributes(attributes),
        subgraphs(subgraphs),
        inputs_(inputs),
        outputs_(outputs),
        pool_(pool) {}

  const Attributes& attributes;
  const std::span<const std::shared_ptr<Graph>> subgraphs;

  size_t input_count() const { return inputs_.size(); }
  bool has(size_t input) const { return input < inputs_.size() && inputs_[input].type != nullptr; }
  const Type& type(size_t input) const { return *inputs_[input].type; }
  DType dtype(size_t input) const { return type(input).dtype; }
  const Dims& shape(size_t input) const { return *type(input).shape; }

  /// The elements of an integer input that the output's shape depends on, if they are known.
  std::optional<Dims> integers(size_t input) const;
  /// The same, if they are known and are all numbers.
  std::optional<Sizes> numbers(size_t input) const;
  std::optional<SmallVector<double>> reals(size_t input) const;
  /// The elements of an input that lists sizes, with a late size for each that is not known.
  /// Absent if not even their count is.
  std::optional<Dims> sizes(size_t input);
  /// The elements of a small integer input, for the rule to work out those of its output. Always
  /// absent at run time, when the kernel does that.
  std::optional<Dims> contents(size_t input) const;

  /// A size that will be known only when the node runs.
  Dim late();
  Dims late_dims(size_t rank);

  void require_float(size_t input) const;
  void require_dtype(size_t input, DType expected) const;
  void require_index_type(size_t input) const;
  /// The input must have the first input's element type.
  void require_like_first(size_t input) const { require_dtype(input, dtype(0)); }
  void require_rank_at_least(size_t input, size_t rank) const;
  /// Both pass if the input was left out or its rank is unknown.
  void require_one_element(size_t input) const;
  void require_shape(size_t input, const Dims& expected) const;

  size_t output_count() const { return outputs_.size(); }
  /// Starts as a tensor with the first input's element type and an unknown rank.
  Type& output(size_t index = 0) { return outputs_[index]; }

 private:
  /// The number of elements, if they can be read.
  std::optional<int64_t> readable_count(size_t input) const;

  std::span<const ShapeInput> inputs_;
  std::span<Type> outputs_;
  DimPool* pool_;
};

/// Counts a negative axis from the end, and checks the range.
size_t normalize_axis(int64_t axis, size_t rank);

/// The same for a list, in which no axis may occur twice.
Sizes normalize_axes(std::span<const int64_t> axes, size_t rank);

/// 0, 1, ... count - 1.
Sizes all_axes(size_t count);

inline bool contains(const Sizes& axes, size_t axis) {
  return std::find(axes.begin(), axes.end(), static_cast<int64_t>(axis)) != axes.end();
}

/// NumPy's broadcasting.
Dims broadcast_shapes(const Dims& a, const Dims& b);

/// The rule of an operator whose output is like its first input, which holds floats.
void infer_like_float_input(ShapeContext& context);

}  // namespace tiercel
