// The shape that operators which fold axes away have in common.
#pragma once

#include "ops/shape_context.h"

namespace tiercel {

/// The axes that a Reduce operator folds. The list is a set: naming an axis twice does no harm.
Sizes reduced_axes(const Attributes& attributes, const Sizes& given, size_t rank);

/// The first input's shape without `axes`, or with 1 for them as the attribute `keepdims` says.
Dims reduced_shape(const ShapeContext& context, const Sizes& axes);

}  // namespace tiercel
