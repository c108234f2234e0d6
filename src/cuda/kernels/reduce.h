// Totals of lines, where their extremes lie, and running totals along them.
#pragma once

#include "cuda/kernels/lines.h"

namespace tiercel::cuda {

/// What is done to each element first.
enum class ReduceTerm { kItself, kMagnitude, kSquare };

/// kLogSumExp takes float16 and float32, or float64 totals of those.
enum class ReduceFold { kSum, kProduct, kMax, kMin, kLogSumExp };

/// What is done to each total. Integers take only the first two.
enum class ReduceFinish { kNothing, kMean, kRoot, kLogarithm };

struct Reduction {
  ReduceFold fold;
  ReduceTerm term = ReduceTerm::kItself;
  ReduceFinish finish = ReduceFinish::kNothing;
  /// The divisor of a mean.
  int64_t count = 0;
};

/// `totals` is [outer, inner], of floats if the lines are.
void launch_reduce(const Queue& queue, const Lines& lines, const Reduction& reduction,
                   const Totals& totals, const Scratch& scratch);

/// NaN is the answer only where it comes first.
struct ExtremeSearch {
  bool finds_minimum;
  bool prefers_last;
  int64_t* positions;
};

void launch_find_extremes(const Queue& queue, const Lines& lines, const ExtremeSearch& search,
                          const Scratch& scratch);

struct Accumulation {
  bool multiplies;
  bool exclusive;
  bool reverse;
};

/// `totals` has the shape of the lines, which are not empty.
void launch_accumulate(const Queue& queue, const Lines& lines, const Accumulation& accumulation,
                       const Totals& totals, const Scratch& scratch);

}  // namespace tiercel::cuda
