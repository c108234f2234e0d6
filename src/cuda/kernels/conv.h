// Our own convolutions, and the copies that bring operands into the form that cuDNN is fast on.
// Images are dense with their channels last, and hold float32 or float16.
#pragma once

#include <cstdint>

#include "cuda/kernels/epilogue.h"

namespace tiercel::cuda {

struct ConvAxis {
  int64_t input;
  int64_t output;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t pad;
};

/// The distances between weights, in elements. Outputs and inputs are counted within their group.
struct FilterStrides {
  int64_t group;
  int64_t output;
  int64_t tap;
  int64_t input;
};

struct DirectConv {
  bool is_transposed;
  /// Depth, height and width.
  ConvAxis axes[3];
  int64_t groups;
  int64_t group_inputs;
  FilterStrides filter_strides;
  const void* image;
  const void* filter;
  /// Its rows are the output's pixels. It has no `sums`.
  Epilogue epilogue;
};

/// Takes every convolution, with one thread for each element of the output.
void launch_direct_conv(const Queue& queue, const DirectConv& conv);

/// For one input and one output in each group, weights as [taps, channels], no depth, no
/// transposition, and windows whose positions fit in 32 bits.
void launch_depthwise_conv(const Queue& queue, const DirectConv& conv);

/// As `launch_epilogue`, from rows of `sum_columns` sums. Those beyond the output's columns are
/// dropped, and those that are missing count as 0. The output may not be the sums.
void launch_resized_epilogue(const Queue& queue, const Epilogue& epilogue, int64_t sum_columns);

/// How weights go from ONNX's [outer, inner, taps] to [padded_outer, taps, padded_inner], with
/// zeros as padding.
struct FilterPacking {
  int64_t outer;
  int64_t inner;
  int64_t taps;
  int64_t padded_outer;
  int64_t padded_inner;

  int64_t packed_size() const { return padded_outer * taps * padded_inner; }
};

void launch_filter_packing(const Queue& queue, const FilterPacking& packing, DType dtype,
                           const void* weights, void* packed);

/// Converts float16 to float32.
void launch_bias_widening(const Queue& queue, int64_t count, const void* bias, float* widened);

}  // namespace tiercel::cuda
