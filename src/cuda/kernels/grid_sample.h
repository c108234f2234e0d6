// GridSample over two axes.
#pragma once

#include <cstdint>

#include "cuda/kernels/queue.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

/// From a picture of [batch, channels, height, width] and a grid of [batch, pixels, 2] to
/// [batch, channels, pixels]. Each is float32 or float16, and the output is as the picture.
struct GridSample {
  DType dtype;
  DType grid_dtype;
  const void* picture;
  const void* grid;
  void* output;
  int64_t batch;
  int64_t channels;
  int64_t height;
  int64_t width;
  int64_t pixels;
  /// Along each axis: 1 for the nearest pixel, 2 for linear and 4 for cubic.
  int taps;
  /// With neither, there are zeros round the picture.
  bool repeats_border;
  bool reflects;
  bool aligns_corners;
};

void launch_grid_sample(const Queue& queue, const GridSample& sample);

}  // namespace tiercel::cuda
