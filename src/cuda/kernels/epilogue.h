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
};

void launch_epilogue(const Queue& queue, const Epilogue& epilogue);

}  // namespace tiercel::cuda
