// Copying along one axis at a time by a table of positions: Gather, Pad and Resize do this.
#pragma once

#include <cstdint>
#include <span>

#include "ops/kernel.h"

namespace tiercel {

/// One pass over a dense array, which changes the length of one axis.
struct AxisPass {
  size_t axis;
  AroundAxis source_shape;
  int64_t target_length;
  const void* source;
  void* target;
};

/// Slice i of the target is slice `positions[i]` of the source, or `fill` where that is negative.
void gather_slices(ThreadPool& pool, const AxisPass& pass, DType dtype, const int64_t* positions,
                   const void* fill = nullptr);

/// Takes `source` to `target`, which have the shapes of the first input and of the output, by one
/// pass for each of `axes`, through scratch memory.
void for_each_axis_pass(KernelContext& context, Sizes axes, const Operand& source, void* target,
                        FunctionRef<void(const AxisPass&)> run_pass);

}  // namespace tiercel
