// What the fast convolutions share: their constants, their geometry and their fused output.
#pragma once

#include <string_view>
#include <vector>

#include "cpu/kernels.h"
#include "cpu/output.h"
#include "cpu/pack.h"
#include "ops/line_kernel.h"
#include "ops/window.h"

namespace tiercel {

/// The constant weights of a convolution, as the model has them.
struct Filter {
  explicit Filter(const KernelRequest& request);

  /// One group's weights as a matrix whose rows are taps and then input channels.
  MatrixView matrix(int64_t group) const;

  const void* data;
  Sizes shape;
  int64_t groups;
  int64_t taps;
  /// Of one group.
  int64_t inputs;
  int64_t outputs;
  /// One for each output channel.
  std::vector<float> scales;
};

class ConvKernel : public Kernel {
 public:
  KernelTraits traits() const override;

 protected:
  explicit ConvKernel(const KernelRequest& request);

  /// `count` floats that `fill` makes from the node's weights, unless the store has them.
  static const float* store_weights(const KernelRequest& request, std::string_view packing,
                                    int64_t count, FunctionRef<void(float*)> fill);

  static Window window_of(const KernelContext& context, WindowKind kind = WindowKind::kForward);
  FusedOutput output_of(const KernelContext& context) const;
  /// The output from the job's first pixel on.
  FusedOutput output_of(const KernelContext& context, const LineJob& job) const;
  /// The job over the operands' own memory.
  static LineJob job_for(const KernelContext& context, const Window& window, int64_t picture,
                         Range lines);

  const Microkernels& kernels_;

 private:
  Activation activation_;
  const float* bias_ = nullptr;
};

}  // namespace tiercel
