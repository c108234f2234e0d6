// Runs consecutive steps depth first: a band of lines goes through them all before the next does,
// so the pictures between them never leave the cache.
#pragma once

#include <span>

#include "ops/line_kernel.h"

namespace tiercel {

inline constexpr size_t kMaxBandedSteps = 8;

struct BandedStep {
  const LineKernel* kernel;
  KernelContext context;
};

/// Each step is planned, has a result that is not empty, and reads that of the one before as its
/// first input. Only the last result is written. Returns false, having done nothing, if these sizes
/// are better run step by step.
bool run_in_bands(std::span<const BandedStep> steps);

}  // namespace tiercel
