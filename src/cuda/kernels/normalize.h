// Softmax and the norms, which rescale each line of float16 or float32 by its own statistics.
#pragma once

#include "base/activation.h"
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/lines.h"

namespace tiercel::cuda {

enum class NormKind {
  kSoftmax,
  kLogSoftmax,
  kL1,
  kL2,
  /// x / sqrt(mean(x * x) + epsilon)
  kRootMeanSquare,
  /// (x - mean) / sqrt(variance + epsilon)
  kStandard,
  /// The same, with statistics that are given.
  kGiven,
};

/// Which element of a smaller array goes with element i of the input: the sum over the runs of
/// (i / period % count) * stride.
struct Spread {
  static constexpr int kMaxRuns = 4;

  struct Run {
    Divisor period;
    Divisor count;
    uint32_t stride = 1;
  };

  Run runs[kMaxRuns] = {};
  int run_count = 0;
};

/// Float16 or float32, which may be left out.
struct NormOperand {
  DType dtype = DType::kFloat32;
  const void* values = nullptr;
  Spread spread = {};
};

/// output = activation(normalized(lines + addend) * scale + bias). The output may be the input.
struct Norm {
  NormKind kind;
  Lines lines;
  Totals output;
  /// How many neighbouring lines share their statistics. It divides `inner`.
  int64_t bundle = 1;
  float epsilon = 0;
  /// Like the input. May be null.
  const void* addend = nullptr;
  NormOperand scale = {};
  NormOperand bias = {};
  Activation activation = {};
  /// For kGiven.
  NormOperand mean = {};
  NormOperand variance = {};
  /// Each line's mean and 1 / sqrt(variance + epsilon). Both may be null.
  float* means = nullptr;
  float* factors = nullptr;
};

void launch_norm(const Queue& queue, const Norm& norm, const Scratch& scratch);

/// Adds two arrays that are broadcast to `size` elements.
void launch_spread_sum(const Queue& queue, const NormOperand& first, const NormOperand& second,
                       const Totals& sums, int64_t size);

/// The part of `launch_norm` that needs only one kernel, because rows fit in registers. False, with
/// nothing queued, if the norm is not of that kind.
bool try_norm_in_registers(const Queue& queue, const Norm& norm);

}  // namespace tiercel::cuda
