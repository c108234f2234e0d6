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
  context.require_shape(kInputs.real_bias, {weights[0]});
  for (const size_t parameter : {kInputs.weight_scale, kInputs.weight_zero}) {
    if (context.has(parameter) && context.type(parameter).shape &&
        !may_equal(product(context.shape(parameter)), 1)) {
      context.require_shape(parameter, {weights[0]});
    }
  }
}

/// Copies the windows of pictures with channels last into rows of [taps][channels].
class WindowReader {
 public:
  WindowReader(const WindowAxes& axes, const uint8_t* pictures, int64_t pixel_stride,
               int64_t channels)
      : axes_(axes), pictures_(pictures), pixel_stride_(pixel_stride), channels_(channels) {
    for (const WindowAxis& axis : axes) {
      inputs_ *= axis.input;
      outputs_ *= axis.output;
      taps_ *= axis.kernel;
      strides_ = strides_ || axis.stride > 1;
      pads_ = pads_ || axis.pad_begin > 0 ||
              axis.locate(axis.output - 1, axis.kernel - 1) >= axis.input;
    }
    const WindowAxis& x = axes.back();
    if (x.dilation == 1 && pixel_stride == channels) {
      whole_rows_ = {ceil_div(x.pad_begin, x.stride),
                     floor_div(x.input + x.pad_begin - x.kernel, x.stride) + 1};
    }
  }

  bool pads() const { return pads_; }
  /// Whether each window is the pixel at its own place.
  bool is_pointwise() const { return taps_ == 1 && !strides_ && !pads_; }

  /// `pixels` are counted through the whole batch of the output. The padding is left as it is.
  void read(Range pixels, int64_t group, const ByteTarget& target) const {
    const WindowAxis& x = axes_.back();
    const bool are_all_whole = whole_rows_.begin == 0 && whole_rows_.end >= x.output;
    for (int64_t item = pixels.begin / outputs_; item * outputs_ < pixels.end; ++item) {
      const int64_t first = pixels.begin - item * outputs_;
      const Range positions{std::max<int64_t>(first, 0), std::min(first + pixels.size(), outputs_)};
      const uint8_t* picture = pictures_ + item * inputs_ * pixel_stride_ + group * channels_;
      for (int64_t tap = 0; tap < taps_; tap += are_all_whole ? x.kernel : 1) {
        const bool starts_row = tap % x.kernel == 0;
        for_each_tap_run(axes_, tap, positions, [&](const TapRun& run) {
          uint8_t* start = target.data + (run.position - first) * target.stride + tap * channels_;
          copy_run(run, starts_row, picture, {start, target.stride, target.flip});
        });
      }
    }
  }

 private:
  /// A row of a window that lies in one piece is copied whole, with its first tap.
  void copy_run(const TapRun& run, bool starts_row, const uint8_t* picture,
                const ByteTarget& target) const {
    const WindowAxis& x = axes_.back();
    const int64_t step = x.stride * pixel_stride_;
    const auto copy = [&](Range part, int64_t length) {
      if (part.size() > 0) {
        copy_byte_rows(
            {picture + run.element * pixel_stride_ + part.begin * step, step, part.size(), length},
            {target.data + part.begin * target.stride, target.stride, target.flip});
      }
    };
    const int64_t column = run.position % x.output;
    const int64_t begin = std::clamp<int64_t>(whole_rows_.begin - column, 0, run.count);
    const int64_t end = std::clamp(whole_rows_.end - column, begin, run.count);
    copy({0, begin}, channels_);
    if (starts_row) {
      copy({begin, end}, x.kernel * channels_);
    }
    copy({end, run.count}, channels_);
  }

  const WindowAxes& axes_;
  const uint8_t* pictures_;
  int64_t pixel_stride_;
  /// Of one group.
  int64_t channels_;
  int64_t inputs_ = 1;
  int64_t outputs_ = 1;
  int64_t taps_ = 1;
  bool strides_ = false;
  bool pads_ = false;
  /// The positions along the last axis at which the rows of a window lie in one piece.
  Range whole_rows_;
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
  // Without channels there are no weights to walk through, however large the kernel is.
  const int64_t taps = shape[1] > 0 ? element_count(shape.slice(2, shape.size())) : 0;
  return {.operand = weights,
          .count = groups,
          .segments = taps,
          .depth = shape[1],
          .depth_stride = taps,
          .columns = shape[0] / groups,
          .column_stride = shape[1] * taps};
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
  const int64_t pixel_stride = channels_last ? image.row_stride() : in.channels;
  const IntegerMatrices weights = conv_matrices(context.attributes, filter);
  const WindowReader reader(axes, image.as<uint8_t>(), pixel_stride, weights.depth);
  const auto place = [&](int64_t group) {
    return IntegerProducts::Placement{
        group, 0, reader.is_pointwise() ? image.as<uint8_t>() + group * weights.depth : nullptr,
        group * weights.columns};
  };
  const auto gather = [&](int64_t group, Range pixels, const ByteTarget& target) {
    reader.read(pixels, group, target);
  };
  multiply_integers(context, method,
                    {.weights = weights,
                     .count = weights.count,
                     .rows = output.size() / out.channels,
                     .input_stride = pixel_stride,
                     .output = result,
                     .output_stride = channels_last ? output.row_stride() : out.channels,
                     .place = place,
                     .gather = gather,
                     .has_padding = reader.pads()});
  if (!channels_last) {
    copy_strided(context.pool, output.dtype, output.shape,
                 {result, strides_with_channels_last(output.shape)},
                 {output.data, output.strides()});
  }
}

std::span<const OpDef> integer_conv_ops() { return kOps; }

}  // namespace tiercel
