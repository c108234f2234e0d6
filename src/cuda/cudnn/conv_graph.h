// A convolution, and what is fused into it, as a graph of cuDNN's operations.
#pragma once

#include <compare>
#include <deque>
#include <vector>

#include "cuda/cudnn/descriptor.h"
#include "ops/window.h"

namespace tiercel::cuda::cudnn {

/// The forms for which cuDNN has compiled engines: relu(conv + addend + bias), with the addend and
/// the ReLU optional, for a convolution that is not transposed. Any other form, or a bias of
/// another type than the image's, needs its run-time compiler, and is slow even to be refused.
struct Fusion {
  bool has_bias = false;
  bool has_addend = false;
  bool has_relu = false;

  auto operator<=>(const Fusion&) const = default;
};

/// All that a plan depends on. Sizes are in ONNX's order, with two or three spatial axes, but every
/// tensor is dense with its second axis last in memory.
struct ConvProblem {
  DType dtype = DType::kFloat32;
  WindowKind kind = WindowKind::kForward;
  std::vector<int64_t> image = {};
  std::vector<int64_t> filter = {};
  std::vector<int64_t> output = {};
  std::vector<int64_t> strides = {};
  std::vector<int64_t> dilations = {};
  std::vector<int64_t> pads_before = {};
  std::vector<int64_t> pads_after = {};
  Fusion fusion = {};
  bool allows_tf32 = false;

  /// Appends a spatial axis. False if cuDNN has no way to say it: a transposed convolution's output
  /// may reach further past the last window than any padding accounts for.
  bool add_axis(const WindowAxis& axis);

  auto operator<=>(const ConvProblem&) const = default;
};

/// By these a graph and its executions name the tensors.
enum TensorId : int64_t { kImageId = 1, kFilterId, kOutputId, kBiasId, kAddendId, kFirstVirtualId };

class ConvGraph {
 public:
  ConvGraph(cudnnHandle_t handle, const ConvProblem& problem);

  cudnnBackendDescriptor_t get() const { return parts_.back().get(); }

 private:
  using Part = cudnnBackendDescriptor_t;

  Part add_tensor(int64_t id, const std::vector<int64_t>& sizes, DType dtype);
  Part add_window(const ConvProblem& problem);
  Part add_convolution(const ConvProblem& problem, Part result);
  /// The sum of `input` and `other`, or the ReLU of `input` if `other` is null.
  Part add_pointwise(Part input, Part other, Part result);

  /// Each may refer to earlier ones. The last is the graph itself.
  std::deque<Descriptor> parts_;
};

}  // namespace tiercel::cuda::cudnn
