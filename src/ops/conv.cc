// Conv and ConvTranspose. The portable kernel is the plain definition, summed in double.
#include "ops/conv.h"

#include "ops/activation.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

template <WindowKind kKind>
void infer_conv(ShapeContext& context) {
  context.require_float(kConvImage);
  context.require_like_first(kConvWeights);
  if (!context.type(kConvWeights).shape) {
    return;
  }
  const Dims shape = conv_output(context, kKind);
  const bool channels_last = context.attributes.flag(kChannelsLast);
  context.require_shape(kConvBias, {channels_last ? shape.back() : shape[1]});
  context.require_shape(kConvAddend, shape);
  context.output().shape = shape;
}

/// Adds one input channel, times its weights, to the sums of one output channel.
class PlaneAccumulator {
 public:
  PlaneAccumulator(const WindowAxes& axes, const Sizes& input_strides, WindowKind kind)
      : axes_(axes), input_strides_(input_strides), forward_(kind == WindowKind::kForward) {}

  void add(const double* input, const double* weights, double* sums) const {
    add_along(0, input, weights, sums);
  }

 private:
  // Calls itself for the next axis, with `weights` and `sums` dense over the axes that remain.
  void add_along(size_t index, const double* input, const double* weights, double* sums) const {
    const WindowAxis& axis = axes_[index];
    int64_t weight_step = 1;
    int64_t sum_step = 1;
    for (size_t inner = index + 1; inner < axes_.size(); ++inner) {
      weight_step *= axes_[inner].kernel;
      sum_step *= axes_[inner].output;
    }
    const int64_t positions = forward_ ? axis.output : axis.input;
    const int64_t limit = forward_ ? axis.input : axis.output;
    const int64_t input_step = input_strides_[index];
    const bool is_last = index + 1 == axes_.size();
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t origin = axis.locate(0, tap);
      const int64_t end = std::min(positions, ceil_div(limit - origin, axis.stride));
      for (int64_t at = std::max<int64_t>(0, ceil_div(-origin, axis.stride)); at < end; ++at) {
        const int64_t reached = origin + at * axis.stride;
        const double* from = input + (forward_ ? reached : at) * input_step;
        double* to = sums + (forward_ ? at : reached) * sum_step;
        if (is_last) {
          *to += *from * weights[tap];
        } else {
          add_along(index + 1, from, weights + tap * weight_step, to);
        }
      }
    }
  }

  const WindowAxes& axes_;
  const Sizes& input_strides_;
  bool forward_;
};

template <WindowKind kKind>
void run_conv(KernelContext& context) {
  const Attributes& attributes = context.attributes;
  const Sizes& filter = context.input(kConvWeights).shape;
  const WindowAxes axes = conv_axes(context, kKind);
  const bool channels_last = attributes.flag(kChannelsLast);
  const auto in = ImageAxes<int64_t>::of(context.input(kConvImage).strides(), channels_last);
  const auto out = ImageAxes<int64_t>::of(context.output().strides(), channels_last);
  const auto shape = ImageAxes<int64_t>::of(context.output().shape, channels_last);
  const int64_t groups = attributes.integer("group", 1);
  const int64_t group_inputs = kKind == WindowKind::kForward ? filter[1] : filter[0] / groups;
  const int64_t group_outputs = shape.channels / groups;
  const int64_t pixels = element_count(shape.spatial);
  const int64_t taps = element_count(filter.slice(2, filter.size()));
  const Activation activation = fused_activation(attributes);
  const auto* image = context.read<double>(kConvImage);
  const auto* weights = context.read<double>(kConvWeights);
  const auto* bias = context.read<double>(kConvBias);
  const auto* addend = context.read<double>(kConvAddend);
  const auto* scale = context.read<double>(kConvScale);
  auto* result = context.stage<double>();
  auto* planes = context.scratch<double>(pixels * context.pool.size());
  const PlaneAccumulator accumulator(axes, in.spatial, kKind);
  context.pool.run(shape.batch * shape.channels, [&](int64_t task, int thread) {
    const int64_t item = task / shape.channels;
    const int64_t channel = task % shape.channels;
    double* sums = planes + thread * pixels;
    std::fill_n(sums, pixels, 0.0);
    for (int64_t i = 0; i < group_inputs; ++i) {
      const int64_t source = channel / group_outputs * group_inputs + i;
      const int64_t pair = kKind == WindowKind::kForward
                               ? channel * group_inputs + i
                               : source * group_outputs + channel % group_outputs;
      accumulator.add(image + item * in.batch + source * in.channels, weights + pair * taps, sums);
    }
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const int64_t at = item * out.batch + channel * out.channels + pixel * out.spatial.back();
      const double value = sums[pixel] * (scale != nullptr ? scale[channel] : 1) +
                           (bias != nullptr ? bias[channel] : 0) +
                           (addend != nullptr ? addend[at] : 0);
      result[at] = activate(activation, value);
    }
  });
  context.commit(result);
}

template <WindowKind kKind>
constexpr OpDef convolution(std::string_view name) {
  return {name, {2, 3}, infer_conv<kKind>, run_conv<kKind>, kAnyRank};
}

constexpr std::array kOps{convolution<WindowKind::kForward>("Conv"),
                          convolution<WindowKind::kTransposed>("ConvTranspose")};

}  // namespace

Dims conv_output(ShapeContext& context, WindowKind kind) {
  context.require_rank_at_least(kConvWeights, 3);
  const Dims& weights = context.shape(kConvWeights);
  const Dims input_shape = context.type(kConvImage).shape ? context.shape(kConvImage)
                                                          : context.late_dims(weights.size());
  require(input_shape.size() == weights.size(), "expected an input of {} axes, found {}",
          weights.size(), input_shape);
  const bool channels_last = context.attributes.flag(kChannelsLast);
  auto image = ImageAxes<Dim>::of(input_shape, channels_last);
  const int64_t groups = context.attributes.integer("group", 1);
  require(groups > 0 && weights[0].number() % groups == 0,
          "cannot divide weights of shape {} into {} groups", weights, groups);
  const bool forward = kind == WindowKind::kForward;
  const Dim channels = forward ? weights[1] * groups : weights[0];
  require(may_equal(image.channels, channels), "expected {} input channels, found {}", channels,
          image.channels);
  const Dims kernel = Dims::from(weights.slice(2, weights.size()));
  const Dims declared = Dims::from(context.attributes.integers("kernel_shape"));
  require(declared.empty() ||
              std::equal(kernel.begin(), kernel.end(), declared.begin(), declared.end(), may_equal),
          "kernel_shape is {}, but the weights have the shape {}", declared, weights);
  image.channels = forward ? weights[0] : weights[1] * groups;
  image.spatial = window_output(context.attributes, image.spatial, kernel, kind);
  return image.in_order(channels_last);
}

WindowAxes conv_axes(const KernelContext& context, WindowKind kind) {
  const bool channels_last = context.attributes.flag(kChannelsLast);
  const Sizes& filter = context.input(kConvWeights).shape;
  return resolve_axes(
      context.attributes,
      ImageAxes<int64_t>::of(context.input(kConvImage).shape, channels_last).spatial,
      ImageAxes<int64_t>::of(context.output().shape, channels_last).spatial,
      filter.slice(2, filter.size()), kind);
}

std::span<const OpDef> conv_ops() { return kOps; }

}  // namespace tiercel
