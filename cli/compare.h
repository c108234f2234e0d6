// Judges a result against the one that a test folder expects.
#pragma once

#include <string>

#include "tiercel/value.h"

namespace tiercel::cli {

struct Comparison {
  /// The largest error of a float tensor, over its largest finite expected magnitude.
  double error = 0;
  std::string mismatch;  ///< Empty if the values match.
};

/// Types, shapes, integers, strings, keys, NaN and infinities must match exactly, and other floats
/// so that `error` is at most `tolerance`. The scalars of a map, in any order, count as a tensor.
Comparison compare(const Value& expected, const Value& found, double tolerance);

}  // namespace tiercel::cli
