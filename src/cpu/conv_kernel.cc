#include "cpu/conv_kernel.h"

#include "ops/activation.h"

namespace tiercel {
namespace {

/// The direct kernel writes the padding out. With a huge stride or dilation, that is vast beside
/// both the picture and the result.
bool has_modest_reach(const Attributes& attributes, std::span<const int64_t> kernel) {
  constexpr double kMostPixels = 1 << 20;
  const auto entry = [&](std::string_view name, size_t index, int64_t otherwise) {
    const std::span<const int64_t> values = attributes.integers(name);
    return static_cast<double>(index < values.size() ? values[index] : otherwise);
  };
  double pixels = 1;
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const double extent = static_cast<double>(kernel[axis] - 1) * entry("dilations", axis, 1) + 1;
    pixels *= extent + entry("pads", axis, 0) + entry("pads", kernel.size() + axis, 0);
  }
  return pixels <= kMostPixels;
}

}  // namespace

bool has_fast_conv(const Graph& graph, const Node& node) {
  if (node.op != "Conv" &&
      (node.op != "ConvTranspose" || node.attributes.integer("group", 1) != 1)) {
    return false;
  }
  const Tensor* weights = graph.constant(node.inputs[kConvWeights]);
  const ValueId bias = node.input(kConvBias);
  return weights != nullptr && weights->dtype() == DType::kFloat32 && weights->size() > 0 &&
         weights->shape().size() <= 4 && (bias == kAbsent || graph.constant(bias) != nullptr) &&
         has_modest_reach(node.attributes, std::span(weights->shape()).subspan(2));
}

Filter::Filter(const KernelRequest& request)
    : data(request.graph.constant(request.node.inputs[kConvWeights])->data()),
      shape(Sizes::from(request.graph.constant(request.node.inputs[kConvWeights])->shape())),
      groups(request.node.attributes.integer("group", 1)),
      taps(element_count(shape.slice(2, shape.size()))),
      inputs(shape[1]),
      outputs(shape[0] / groups) {
  if (request.node.op == "ConvTranspose") {
    std::swap(inputs, outputs);
  }
  const Tensor* scale = request.graph.constant(request.node.input(kConvScale));
  scales = scale != nullptr ? to_vector<float>(*scale) : std::vector<float>(groups * outputs, 1);
}

MatrixView Filter::matrix(int64_t group) const {
  return {.data = static_cast<const char*>(data) + group * outputs * inputs * taps * sizeof(float),
          .depth = inputs,
          .depth_stride = taps,
          .columns = outputs,
          .column_stride = inputs * taps,
          .segments = taps,
          .segment_stride = 1,
          .column_scales = scales.data() + group * outputs};
}

ConvKernel::ConvKernel(const KernelRequest& request)
    : kernels_(request.kernels), activation_(fused_activation(request.node.attributes)) {
  if (const ValueId bias = request.node.input(kConvBias); bias != kAbsent) {
    bias_ = store_bias(request, bias);
  }
}

KernelTraits ConvKernel::traits() const {
  return {.packed_inputs = 1U << kConvWeights | 1U << kConvBias | 1U << kConvScale,
          .overwritable_inputs = 1U << kConvAddend,
          .pitched_inputs = 1U << kConvImage | 1U << kConvAddend,
          .pitched_output = true};
}

const float* ConvKernel::store_weights(const KernelRequest& request, std::string_view packing,
                                       int64_t count, FunctionRef<void(float*)> fill) {
  const Node& node = request.node;
  return store_floats(request, {node.inputs[kConvWeights], node.input(kConvScale)},
                      fmt::format("{} in {} groups", packing, node.attributes.integer("group", 1)),
                      count, fill);
}

Window ConvKernel::window_of(const KernelContext& context, WindowKind kind) {
  const Sizes& filter = context.input(kConvWeights).shape;
  return resolve_window(context.attributes, context.input(kConvImage), context.output(),
                        filter.slice(2, filter.size()), kind);
}

FusedOutput ConvKernel::output_of(const KernelContext& context) const {
  FusedOutput output{.data = context.output().as<float>(),
                     .stride = context.output().row_stride(),
                     .bias = bias_,
                     .activation = activation_};
  if (context.has(kConvAddend)) {
    output.addend = context.input(kConvAddend).as<float>();
    output.addend_stride = context.input(kConvAddend).row_stride();
  }
  return output;
}

FusedOutput ConvKernel::output_of(const KernelContext& context, const LineJob& job) const {
  const Sizes& shape = context.output().shape;
  const int64_t width = shape[shape.size() - 2];
  const int64_t height = shape.size() == 4 ? shape[1] : 1;
  FusedOutput output = output_of(context).from((job.picture * height + job.lines.begin) * width, 0);
  output.data = job.output + job.lines.begin * width * output.stride;
  return output;
}

LineJob ConvKernel::job_for(const KernelContext& context, const Window& window, int64_t picture,
                            Range lines) {
  const Operand& input = context.input(kConvImage);
  const Operand& output = context.output();
  const int64_t input_pixel = picture * window.y().input * window.x().input;
  const int64_t output_pixel = picture * window.y().output * window.x().output;
  return {.picture = picture,
          .lines = lines,
          .input = input.as<float>() + input_pixel * input.row_stride(),
          .output = output.as<float>() + output_pixel * output.row_stride()};
}

}  // namespace tiercel
