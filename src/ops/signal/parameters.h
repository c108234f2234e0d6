// The signal operators take their lengths as inputs of one element.
#pragma once

#include "ops/shape_context.h"

namespace tiercel {

/// The value of an integer input of one element, or a late size if it is not known.
inline Dim integer_parameter(ShapeContext& context, size_t input) {
  context.require_index_type(input);
  context.require_one_element(input);
  const std::optional<Dims> values = context.integers(input);
  return values ? (*values)[0] : context.late();
}

}  // namespace tiercel
