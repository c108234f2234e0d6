// The gate of a feed-forward block.
#pragma once

#include <cstdint>

#include "base/activation.h"
#include "cuda/kernels/queue.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

/// output = activation(first half of a row) * second half, for dense float32 or float16. The
/// activation may be of any kind.
struct Gate {
  DType dtype;
  int64_t rows;
  /// The output's.
  int64_t columns;
  Activation activation;
  const void* input;
  void* output;
};

void launch_gate(const Queue& queue, const Gate& gate);

}  // namespace tiercel::cuda
