#include "cuda/cudnn/conv_graph.h"

#include "ops/stream.h"

namespace tiercel::cuda::cudnn {
namespace {

/// The attributes of the operation that computes a kind of convolution.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Descriptor::Name window;
  Descriptor::Name image;
  Descriptor::Name filter;
  Descriptor::Name result;
  Descriptor::Name result_factor;
  Descriptor::Name old_result_factor;
};

constexpr OperationNames kForward{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};

/// A transposed convolution is the gradient of a plain one with respect to its input.
constexpr OperationNames kTransposed{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};

std::vector<int64_t> channels_last_strides(const std::vector<int64_t>& sizes) {
  std::vector<int64_t> strides(sizes.size(), 1);
  int64_t stride = sizes[1];
  for (size_t axis = sizes.size() - 1; axis >= 2; --axis) {
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  strides[0] = stride;
  return strides;
}

}  // namespace

// cuDNN wants the count of windows to follow from the pads, which leaves a stride's worth of choice
// for the pad at the end. More engines take equal pads than unequal ones.
bool ConvProblem::add_axis(const WindowAxis& axis) {
  const bool is_forward = kind == WindowKind::kForward;
  const int64_t windows = is_forward ? axis.output : axis.input;
  const int64_t covered = is_forward ? axis.input : axis.output;
  const int64_t least = axis.locate(windows - 1, axis.kernel - 1) + 1 - covered;
  image.push_back(axis.input);
  filter.push_back(axis.kernel);
  output.push_back(axis.output);
  strides.push_back(axis.stride);
  dilations.push_back(axis.dilation);
  pads_before.push_back(axis.pad_begin);
  pads_after.push_back(std::clamp(axis.pad_begin, least, least + axis.stride - 1));
  return pads_after.back() >= 0;
}

ConvGraph::ConvGraph(cudnnHandle_t handle, const ConvProblem& problem) {
  const Fusion& fusion = problem.fusion;
  // The second operand of each step after the convolution.
  std::vector<Part> steps;
  if (fusion.has_addend) {
    steps.push_back(add_tensor(kAddendId, problem.output, problem.dtype));
  }
  if (fusion.has_bias) {
    std::vector<int64_t> sizes(problem.output.size(), 1);
    sizes[1] = problem.output[1];
    steps.push_back(add_tensor(kBiasId, sizes, problem.dtype));
  }
  if (fusion.has_relu) {
    steps.push_back(nullptr);
  }
  const auto add_result = [&](int64_t steps_done) {
    return steps_done == std::ssize(steps)
               ? add_tensor(kOutputId, problem.output, problem.dtype)
               : add_tensor(kFirstVirtualId + steps_done, problem.output, DType::kFloat32);
  };
  Part result = add_result(0);
  std::vector<Part> operations{add_convolution(problem, result)};
  for (Part other : steps) {
    Part input = std::exchange(result, add_result(std::ssize(operations)));
    operations.push_back(add_pointwise(input, other, result));
  }
  parts_.emplace_back(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle)
      .finalize();
}

ConvGraph::Part ConvGraph::add_tensor(int64_t id, const std::vector<int64_t>& sizes, DType dtype) {
  return parts_.emplace_back(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE,
           dtype == DType::kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT)
      .set_list(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set_list(CUDNN_ATTR_TENSOR_STRIDES, channels_last_strides(sizes))
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{kDeviceAlignment})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, id >= kFirstVirtualId)
      .finalize();
}

// cuDNN works the groups out from the channels of the image and the filter.
ConvGraph::Part ConvGraph::add_window(const ConvProblem& problem) {
  return parts_.emplace_back(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{std::ssize(problem.strides)})
      .set_list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.pads_before)
      .set_list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.pads_after)
      .set_list(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.dilations)
      .set_list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.strides)
      .finalize();
}

ConvGraph::Part ConvGraph::add_convolution(const ConvProblem& problem, Part result) {
  const OperationNames& names = problem.kind == WindowKind::kForward ? kForward : kTransposed;
  Part image = add_tensor(kImageId, problem.image, problem.dtype);
  Part filter = add_tensor(kFilterId, problem.filter, problem.dtype);
  Part window = add_window(problem);
  return parts_.emplace_back(names.type)
      .refer(names.image, {image})
      .refer(names.filter, {filter})
      .refer(names.result, {result})
      .refer(names.window, {window})
      .set(names.result_factor, 1.0F)
      .set(names.old_result_factor, 0.0F)
      .finalize();
}

ConvGraph::Part ConvGraph::add_pointwise(Part input, Part other, Part result) {
  Descriptor& function = parts_.emplace_back(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  Descriptor& operation = parts_.emplace_back(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  if (other != nullptr) {
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_POINTWISE_ADD);
    operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {other});
  } else {
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_POINTWISE_RELU_FWD)
        .set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN);
  }
  function.set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT).finalize();
  return operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function.get()})
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {input})
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {result})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0F)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0F)
      .finalize();
}

}  // namespace tiercel::cuda::cudnn
