// Lets the executor take a few lines of a picture through several steps while they are in the
// cache.
#pragma once

#include "ops/kernel.h"
#include "ops/window.h"

namespace tiercel {

/// Some lines of one picture's output.
struct LineJob {
  int64_t picture;
  Range lines;
  /// Where line 0 of the picture would be, in place of the operands' own memory. Only the lines
  /// that the job reads and writes need exist.
  const float* input;
  float* output;
  /// As many floats as `line_scratch` asked for.
  float* scratch;
  /// Whether the step before has just written the input.
  bool is_cached;
};

/// A Kernel may derive from this as well, if its first input and its one output are float32
/// pictures with channels last. Each call comes after the kernel's `plan`, and results must be
/// those of `run`.
class LineKernel {
 public:
  virtual ~LineKernel() = default;

  /// If not, its input is no picture with channels last. It finds that in the context, and so it
  /// can only be the first step.
  virtual bool reads_lines() const { return true; }
  /// The bytes of weights that each job reads.
  virtual int64_t weight_bytes() const { return 0; }
  /// How lines of the output depend on those of the input.
  virtual WindowAxis line_window(const KernelContext& context) const = 0;
  virtual int64_t line_scratch(const KernelContext& /*context*/, int64_t /*lines*/) const {
    return 0;
  }

  /// Many threads call it at once, so it may not use the context's pool or scratch.
  virtual void run_lines(const KernelContext& context, const LineJob& job) const = 0;
};

}  // namespace tiercel
