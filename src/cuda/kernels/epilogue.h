// What a convolution or a matrix product does on the side, for where its library cannot.
#pragma once

#include <cstdint>

#include "base/activation.h"
#include "cuda/kernels/queue.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

/// output = activation(sums * scale + bias + addend), over dense [rows, columns] of float32 or
/// float16. The output may be `sums` or `addend`. All are aligned to 16 bytes.
struct Epilogue {
  DType dtype;
  int64_t rows;
  int64_t columns;
  const void* sums;
  /// One for each column. These three may be null.
  const float* scale;
  const float* bias;
  const void* addend;
  Activation activation;
  void* output;

  bool leaves_sums_unchanged() const {
    return scale == nullptr && bias == nullptr && addend == nullptr && activation.is_identity();
  }
};

/// The one activation that cuBLASLt and cuDNN are asked to do themselves.
inline constexpr Activation kLibraryRelu{ActivationKind::kClamp, 0, kInfinity};

void launch_epilogue(const Queue& queue, const Epilogue& epilogue);

}  // namespace tiercel::cuda
