// Where a fast kernel's sums go, and what is done to them on the way.
#pragma once

#include <cstdint>

#include "base/integer.h"
#include "microkernels/microkernels.h"

namespace tiercel {

/// Rows of output, which for a convolution are pixels: activation(sum + bias + addend).
struct FusedOutput {
  float* data = nullptr;
  int64_t stride = 0;
  const float* bias = nullptr;  ///< Padded to whole vectors.
  const float* addend = nullptr;
  int64_t addend_stride = 0;
  Activation activation = {};

  float* at(int64_t row, int64_t column = 0) const { return data + row * stride + column; }

  /// What a microkernel does in registers, from this element on. Of activations, that is a clamp.
  Epilogue epilogue(int64_t row, int64_t column = 0) const {
    const Activation clamp = activation.kind == ActivationKind::kClamp ? activation : Activation{};
    return {bias != nullptr ? bias + column : nullptr,
            addend != nullptr ? addend + row * addend_stride + column : nullptr, addend_stride,
            clamp.alpha, clamp.beta};
  }

  /// The part that starts at this element.
  FusedOutput from(int64_t row, int64_t column) const {
    FusedOutput part = *this;
    part.data = at(row, column);
    part.bias = bias != nullptr ? bias + column : nullptr;
    part.addend = addend != nullptr ? addend + row * addend_stride + column : nullptr;
    return part;
  }

  /// Applies any other activation to a block that has just been written, and so is in the cache.
  void finish(const Microkernels& kernels, Range rows, Range columns) const {
    if (activation.kind != ActivationKind::kClamp) {
      activate(kernels, rows, columns);
    }
  }

  void activate(const Microkernels& kernels, Range rows, Range columns) const {
    float* first = at(rows.begin, columns.begin);
    kernels.activate_rows(activation, {first, stride, first, stride, rows.size(), columns.size()});
  }
};

}  // namespace tiercel
