// The form in which the GPU reads a convolution's weights, scale and bias.
#pragma once

#include "cuda/kernels/conv.h"
#include "cuda/lowering.h"
#include "ops/window.h"

namespace tiercel::cuda {

inline WindowKind window_kind(const Node& node) {
  return node.op == "Conv" ? WindowKind::kForward : WindowKind::kTransposed;
}

/// Depthwise weights are packed as [taps, outputs], and all others with their second axis last.
struct FilterLayout {
  FilterLayout() = default;
  /// `shape` is that of the weights in ONNX.
  FilterLayout(const Sizes& shape, int64_t groups, WindowKind kind, DType dtype);

  int64_t group_inputs = 0;
  int64_t group_outputs = 0;
  /// Whether each output channel reads one input channel, and they are not all the same one.
  bool is_depthwise = false;
  /// The channels that cuDNN is told the image and the output have.
  int64_t padded_inputs = 0;
  int64_t padded_outputs = 0;
  FilterPacking packing = {};
  FilterStrides strides = {};
};

/// A node's constants on the GPU. Each is null if the node has none, or gets it at run time.
struct ConvConstants {
  const void* filter = nullptr;
  /// Also null if it was folded into the filter.
  const float* scale = nullptr;
  const float* bias = nullptr;
  /// The bias in the node's own type, if that can hold it. Zeros for a node without one.
  const void* fusable_bias = nullptr;
};

ConvConstants store_conv_constants(const KernelRequest& request);

}  // namespace tiercel::cuda
