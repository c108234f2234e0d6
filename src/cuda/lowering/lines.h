// What the families that work along an axis share.
#pragma once

#include "cuda/kernels/lines.h"
#include "cuda/lowering.h"

namespace tiercel::cuda {

/// The first input. A negative axis counts from the end.
inline Lines lines_along(const KernelContext& context, int64_t axis) {
  const Operand& input = context.input(0);
  const AroundAxis shape = around_axis(input.shape, normalize_axis(axis, input.shape.size()));
  return {input.dtype, input.data, shape.outer, shape.length, shape.inner};
}

inline Totals totals_in(const Operand& output) { return {output.dtype, output.data}; }

inline Scratch scratch_of(CudaStream& stream) {
  return [&stream](int64_t bytes) { return stream.scratch(bytes); };
}

}  // namespace tiercel::cuda
