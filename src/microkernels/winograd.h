// The inner loops of Winograd's minimal filtering. Transforms work along one axis, on whole runs of
// floats, so any two of them make a two-dimensional one, for any number of channels.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/integer.h"
#include "microkernels/microkernels.h"

namespace tiercel {

/// The most coefficients along one axis.
inline constexpr int kMaxWinogradSize = 8;
/// A product reads and writes up to this many rows after its last.
inline constexpr int64_t kWinogradSpareRows = 3;

/// Every row of a transform's source and target is `count` runs of `length` floats. Unless it says
/// otherwise, a transform writes a run that is shorter than a vector as a whole one, in order.
struct WinogradRuns {
  int64_t count;
  int64_t length;
  int64_t source_step;
  int64_t target_step;
};

/// Rows of samples, to be turned into as many rows of coefficients.
struct WinogradSpread {
  std::array<const float*, kMaxWinogradSize> sources;
  float* target;
  int64_t target_stride;
  WinogradRuns runs;
};

/// Rows of multiplied coefficients, which are read in whole vectors, to be turned into `outputs`.
struct WinogradGather {
  const float* source;
  int64_t source_stride;
  int64_t outputs;
  float* target;
  int64_t target_stride;
  WinogradRuns runs;
};

/// A gather that applies an epilogue, and writes nothing but its runs.
struct WinogradFinish {
  WinogradGather gather;
  /// The outputs that are written. The target and the addend are those of the first.
  Range kept;
  /// The bias is not null, and is laid out as a row of the source. The stride is between runs.
  Epilogue epilogue;
  int64_t addend_row_stride;
};

/// F(m, r) for every m and r with m + r - 1 = size.
struct WinogradTransform {
  int64_t size;
  /// The finite points, in the order of the coefficients. The last coefficient is at infinity.
  std::array<float, kMaxWinogradSize> points;
  /// About how many times it magnifies the rounding errors of the products.
  double error_gain;
  void (*spread)(const WinogradSpread&);
  void (*gather)(const WinogradGather&);
  void (*finish)(const WinogradFinish&);
};

/// The product of one coefficient. It is often shallow, so one call covers all of it.
struct WinogradProduct {
  const float* input;
  int64_t input_stride;
  int64_t rows;
  int64_t depth;
  /// Panels of [depth][panel_width]; the last may be narrower. What follows them is prefetched.
  const float* weights;
  int64_t columns;  ///< Whole vectors.
  float* output;    ///< Dense.
};

struct WinogradKernels {
  std::span<const WinogradTransform> transforms;
  int64_t panel_width;
  void (*multiply)(const WinogradProduct&);
  /// target = the sum of factors[i] * (row i of `source`), for dense rows of whole vectors.
  void (*combine)(std::span<const float> factors, const float* source, int64_t length,
                  float* target);
};

}  // namespace tiercel
