// What Resize and Pad share. Both change two neighbouring axes, in either layout, in one pass over
// the output's rows, and leave any other case to the portable kernel.
#pragma once

#include <optional>

#include "ops/kernel.h"
#include "ops/op_def.h"

namespace tiercel {

/// An array as pictures whose columns lie along `x_axis`, which is one of its last two.
struct PictureRows {
  PictureRows(const Operand& operand, size_t x_axis)
      : data(operand.as<float>()),
        rows(element_count(operand.shape.slice(0, x_axis))),
        height(operand.shape[x_axis - 1]),
        width(operand.shape[x_axis]),
        channels(x_axis + 1 < operand.shape.size() ? operand.shape.back() : 1),
        pixel_stride(operand.strides()[x_axis]),
        row_stride(operand.strides()[x_axis - 1]) {}

  float* row(int64_t index) const { return data + index * row_stride; }

  float* data;
  int64_t rows;  ///< Of all the pictures.
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t pixel_stride;
  int64_t row_stride;
};

/// The axis that PictureRows can have as columns, if `changed` are only that and the one before it.
std::optional<size_t> find_x_axis(const Operand& input, const Sizes& changed);

/// Runs a portable kernel, on dense copies of the first input and the output if they have a pitch.
void run_densely(KernelContext& context, KernelFunction portable);

}  // namespace tiercel
