// The microkernels behind the interface that the drivers of recurrent networks and attention use.
#pragma once

#include "microkernels/microkernels.h"
#include "ops/dense_math.h"

namespace tiercel {

class VectorMath final : public DenseMath<float> {
 public:
  explicit VectorMath(const Microkernels& kernels) : kernels_(kernels) {}

  int64_t packed_size(int64_t depth, int64_t columns) const override;
  void pack(const RightMatrix<float>& matrix, float* packed) const override;
  void multiply(ThreadPool& pool, const Product<float>& product) const override;
  void activate(const Activation& activation, const float* input, float* output,
                int64_t count) const override;
  void softmax(float* row, int64_t length) const override;

 private:
  const Microkernels& kernels_;
};

}  // namespace tiercel
