// What a graph of cuDNN's operations means, read from its descriptors and computed on the CPU.
#pragma once

#include <optional>

#include "mock_cuda/cudnn_descriptor.h"

namespace tiercel::mock::cudnn {

struct TensorView {
  /// Throws Misuse, as do the other constructors here.
  explicit TensorView(const Descriptor& descriptor);

  /// From the first element to the last.
  int64_t span() const;
  int64_t bytes() const { return span() * (type == CUDNN_DATA_HALF ? 2 : 4); }
  bool operator==(const TensorView&) const = default;

  int64_t id;
  cudnnDataType_t type;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t alignment;
  bool is_virtual;
};

struct Convolution {
  explicit Convolution(const Descriptor& operation);

  bool is_forward;
  /// `x` is the input of the forward convolution, and so the result of the backward one.
  TensorView x;
  TensorView w;
  TensorView y;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads;
};

/// The ways in which an engine may depart from the definition.
struct Flaws {
  bool rounds_to_tf32 = false;
  /// These two are of a fused graph.
  bool drops_nan = false;
  bool drops_infinity = false;
  float error = 0;
};

using Addresses = std::map<int64_t, void*>;

/// The one pattern that cuDNN has compiled engines for.
struct ConvGraph {
  explicit ConvGraph(const Descriptor& graph);

  /// Those that are not virtual. The output comes last.
  std::vector<TensorView> tensors() const;
  void compute(const Addresses& addresses, const Flaws& flaws) const;

  Convolution convolution;
  std::optional<TensorView> addend;
  std::optional<TensorView> bias;
  bool has_relu = false;
  TensorView output;

 private:
  void add_pointwise(const Descriptor& operation, bool may_be_addend);
};

}  // namespace tiercel::mock::cudnn
