// ConvInteger and QLinearConv, as one product for each group whose rows are the windows of a
// picture with channels last.
#include "ops/loop_nest.h"
#include "ops/op_def.h"
#include "ops/quantized/integer_product.h"
#include "ops/window.h"

namespace tiercel {
namespace {

template <const QuantizedInputs& kInputs>
void infer_integer_conv(ShapeContext& context) {
  infer_quantized_types(context, kInputs, false);
  context.require_one_element(kInputs.input_scale);
  context.require_one_element(kInputs.input_zero);
  if (context.has(kInputs.bias)) {
    context.require_dtype(kInputs.bias, DType::kInt32);
  }
  if (!context.type(kInputs.weights).shape) {
    return;
  }
  context.require_rank_at_least(kInputs.weights, 3);
  const Dims& weights = context.shape(kInputs.weights);
  const Dims input = context.type(0).shape ? context.shape(0) : context.late_dims(weights.size());
  context.output().shape = shape_by_rule_of("Conv", context.attributes, input, weights);
  context.require_shape(kInputs.bias, {weights[0]});
  for (const size_t parameter : {kInputs.weight_scale, kInputs.weight_zero}) {
    if (context.has(parameter) && context.type(parameter).shape &&
        !may_equal(product(context.shape(parameter)), 1)) {
      context.require_shape(parameter, {weights[0]});
    }
  }
}

/// Copies windows into rows of [taps][channels]. Padding is the zero point, and so becomes 0.
class WindowReader {
 public:
  /// `picture` is the source, with a pixel for each row.
  WindowReader(const IntegerLoops& loops, const WindowAxes& axes, const ByteRows& picture)
      : loops_(loops), axes_(axes), picture_(picture) {
    for (const WindowAxis& axis : axes) {
      inputs_ *= axis.input;
      outputs_ *= axis.output;
      taps_ *= axis.kernel;
      pads_ = pads_ || axis.pad_begin > 0 ||
              axis.locate(axis.output - 1, axis.kernel - 1) >= axis.input;
    }
  }

  /// `pixels` are counted through the whole batch of the output.
  void read(Range pixels, Range channels, int16_t* target, int64_t stride) const {
    if (pads_) {
      std::fill_n(target, pixels.size() * stride, int16_t{0});
    }
    ByteRows bytes = picture_;
    bytes.source_stride *= axes_.back().stride;
    bytes.target_stride = stride;
    bytes.length = channels.size();
    for (int64_t item = pixels.begin / outputs_; item * outputs_ < pixels.end; ++item) {
      const int64_t first = pixels.begin - item * outputs_;
      const Range positions{std::max<int64_t>(first, 0), std::min(first + pixels.size(), outputs_)};
      for (int64_t tap = 0; tap < taps_; ++tap) {
        for_each_tap_run(axes_, tap, positions, [&](const TapRun& run) {
          const int64_t pixel = item * inputs_ + run.element;
          bytes.source = picture_.source + pixel * picture_.source_stride + channels.begin;
          bytes.target = target + (run.position - first) * stride + tap * channels.size();
          bytes.rows = run.count;
          loops_.widen(bytes);
        });
      }
    }
  }

 private:
  const IntegerLoops& loops_;
  const WindowAxes& axes_;
  ByteRows picture_;
  int64_t inputs_ = 1;
  int64_t outputs_ = 1;
  int64_t taps_ = 1;
  bool pads_ = false;
};

/// For a tensor in ONNX's order, the strides of its copy with channels last.
Sizes strides_with_channels_last(const Sizes& shape) {
  const Sizes moved = ImageAxes<int64_t>::of(shape, false).in_order(true);
  return ImageAxes<int64_t>::of(dense_strides(moved), true).in_order(false);
}

template <const QuantizedInputs& kInputs>
constexpr OpDef convolution(std::string_view name, Arity arity) {
  const auto run = [](KernelContext& context) {
    run_integer_conv(context, {kInputs, portable_integer_loops()});
  };
  return {name, arity, infer_integer_conv<kInputs>, run, kAnyRank | kExactTypes};
}

constexpr std::array kOps{convolution<kIntegerInputs>("ConvInteger", {2, 4}),
                          convolution<kQLinearInputs>("QLinearConv", {8, 9})};

}  // namespace

IntegerMatrices conv_matrices(const Attributes& attributes, const Operand& weights) {
  const Sizes& shape = weights.shape;
  const int64_t groups = attributes.integer("group", 1);
  const int64_t taps = element_count(shape.slice(2, shape.size()));
  const bool depthwise = groups > 1 && shape[0] == groups && shape[1] == 1;
  return {.operand = weights,
          .count = depthwise ? 1 : groups,
          .segments = taps,
          .depth = shape[1],
          .depth_stride = taps,
          .columns = depthwise ? groups : shape[0] / groups,
          .column_stride = shape[1] * taps,
          .depthwise = depthwise};
}

void run_integer_conv(KernelContext& context, const IntegerMethod& method) {
  const Operand& filter = context.input(method.inputs.weights);
  const Operand& output = context.output();
  Operand image = context.input(0);
  const bool channels_last = context.attributes.flag(kChannelsLast);
  const auto in = ImageAxes<int64_t>::of(image.shape, channels_last);
  const auto out = ImageAxes<int64_t>::of(output.shape, channels_last);
  const WindowAxes axes = resolve_axes(context.attributes, in.spatial, out.spatial,
                                       filter.shape.slice(2, filter.shape.size()));
  void* result = channels_last ? output.data : context.scratch<std::byte>(output.byte_size());
  if (!channels_last) {
    image.data = context.scratch<std::byte>(image.byte_size());
    copy_strided(context.pool, image.dtype, image.shape, {context.input(0).data, image.strides()},
                 {image.data, strides_with_channels_last(image.shape)});
  }
  int16_t zero_point = 0;
  read_lines(optional_input(context, method.inputs.input_zero), {0, 1}, &zero_point);
  const uint8_t flip = sign_flip(image.dtype);
  const WindowReader reader(method.loops, axes,
                            {.source = image.as<uint8_t>(),
                             .source_stride = in.channels,
                             .flip = flip,
                             .offset = static_cast<int16_t>(zero_point + flip)});
  const IntegerMatrices weights = conv_matrices(context.attributes, filter);
  const auto place = [&](int64_t group) {
    return IntegerProducts::Placement{group, 0, group * weights.columns};
  };
  const auto read_rows = [&](const IntegerBlock& block, int16_t* target, int64_t stride) {
    const Range of_group{block.product * weights.depth, (block.product + 1) * weights.depth};
    reader.read(block.rows, weights.depthwise ? block.columns : of_group, target, stride);
  };
  multiply_integers(context, method,
                    {weights, weights.count, output.size() / out.channels, result, out.channels,
                     place, read_rows});
  if (!channels_last) {
    copy_strided(context.pool, output.dtype, output.shape,
                 {result, strides_with_channels_last(output.shape)},
                 {output.data, output.strides()});
  }
}

std::span<const OpDef> integer_conv_ops() { return kOps; }

}  // namespace tiercel
