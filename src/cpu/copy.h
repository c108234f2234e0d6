// Strided copies of floats in vectors of four, which every instruction set has. Memory bounds
// them, so wider vectors would gain little.
#pragma once

#include <cstdint>

#include "ops/strided_copy.h"

namespace tiercel {

/// A length, and the step of each array along it.
struct CopyAxis {
  int64_t size = 1;
  int64_t source = 0;
  int64_t target = 0;
};

/// Copies runs of `length` floats, one for each position on `rows`.
void copy_rows(const float* source, float* target, CopyAxis rows, int64_t length);

/// As `copy_strided`. The target's strides must not grow from one axis to the next.
void copy_floats(ThreadPool& pool, const StridedCopy& copy);

}  // namespace tiercel
