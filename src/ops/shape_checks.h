// Checks that shape rules share. They also serve a rule that is called when a rank is unknown.
#pragma once

#include "ops/shape_context.h"

namespace tiercel {

/// Work on lists of axes may be quadratic in the rank, and some of it recurses.
inline void require_supported_rank(size_t rank) {
  require(rank <= kMaxRank, "expected at most {} axes, found {}", kMaxRank, rank);
}

inline bool all_ranks_known(const ShapeContext& context) {
  for (size_t input = 0; input < context.input_count(); ++input) {
    if (context.has(input) && !context.type(input).shape) {
      return false;
    }
  }
  return true;
}

/// For operators that ONNX does not define for float64, and that compute in float32.
inline void require_narrow_float(const ShapeContext& context, size_t input) {
  require(is_float(context.dtype(input)) && context.dtype(input) != DType::kFloat64,
          "expected input {} to hold float16, bfloat16 or float32, found {}", input,
          context.dtype(input));
}

/// The shape of an input that must have `rank` axes. Its sizes are late if its rank is unknown.
inline Dims shape_of_rank(ShapeContext& context, size_t input, size_t rank) {
  if (!context.type(input).shape) {
    return context.late_dims(rank);
  }
  require(context.shape(input).size() == rank, "expected input {} to have {} axes, found {}", input,
          rank, context.shape(input));
  return context.shape(input);
}

/// The value of an integer input of one element, or a late size if it is not known.
inline Dim integer_parameter(ShapeContext& context, size_t input) {
  context.require_index_type(input);
  context.require_one_element(input);
  const std::optional<Dims> values = context.integers(input);
  return values ? (*values)[0] : context.late();
}

/// Whether `shape` may broadcast to `target` without changing it.
inline bool may_broadcast_to(const Dims& shape, const Dims& target) {
  return shape.size() <= target.size() &&
         std::equal(
             shape.begin(), shape.end(), target.end() - shape.size(),
             [](Dim own, Dim wanted) { return may_equal(own, 1) || may_equal(own, wanted); });
}

/// The size of one of the equal parts of `total`, whose number is the attribute `name`.
inline Dim divide_by_attribute(const ShapeContext& context, Dim total, std::string_view name) {
  const int64_t parts = context.attributes.get<int64_t>(name);
  require(parts > 0 && (!total.is_number() || total.number() % parts == 0),
          "expected {} to be a positive divisor of {}, found {}", name, total, parts);
  return floor_div(total, Dim(parts));
}

}  // namespace tiercel
