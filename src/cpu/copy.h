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

using CopyAxes = SmallVector<CopyAxis>;

/// As `copy_strided`, but worked out once to be made many times. The target's strides must not grow
/// from one axis to the next.
class FloatCopy {
 public:
  explicit FloatCopy(const StridedCopy& copy);

  void run(ThreadPool& pool) const;

 private:
  void run_blocks(Range blocks) const;
  void run_unblocked(ThreadPool& pool) const;

  const float* source_;
  float* target_;
  /// None if there is nothing to copy.
  int64_t blocks_ = 0;
  bool has_runs_ = false;
  CopyAxes axes_;
  /// A block's length, and the number of blocks, along each axis.
  Sizes extents_;
  Sizes counts_;
};

inline void copy_floats(ThreadPool& pool, const StridedCopy& copy) { FloatCopy(copy).run(pool); }

}  // namespace tiercel
