// What the kinds of convolution share: their first inputs are a picture and weights.
#pragma once

#include "ops/kernel.h"
#include "ops/shape_context.h"
#include "ops/window.h"

namespace tiercel {

/// Checks the picture and the weights, whose rank must be known, and gives the output's shape.
Dims conv_output(ShapeContext& context, WindowKind kind);

WindowAxes conv_axes(const KernelContext& context, WindowKind kind);

}  // namespace tiercel
