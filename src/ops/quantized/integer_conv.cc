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
  WindowReader(const IntegerLoops& loops, const Window& window, const Operand& image,
               int16_t zero_point)
      : loops_(loops),
        window_(window),
        image_(image.as<uint8_t>()),
        flip_(sign_flip(image.dtype)),
        offset_(static_cast<int16_t>(zero_point + flip_)),
        pads_(std::any_of(window.axes.begin(), window.axes.end(), [](const WindowAxis& axis) {
          return axis.pad_begin > 0 || axis.locate(axis.output - 1, axis.kernel - 1) >= axis.input;
        })) {}

  /// `pixels` are counted through the whole batch of the output.
  void read(Range pixels, Range channels, int16_t* target, int64_t stride) const {
    if (pads_) {
      std::fill_n(target, pixels.size() * stride, int16_t{0});
    }
    const int64_t width = window_.x().output;
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
      const int64_t first = pixel % width;
      const int64_t count = std::min(width - first, pixels.end - pixel);
      read_line(
          pixel / width, {first, first + count},
          {image_ + channels.begin, window_.x().stride * window_.in_channels,
           target + (pixel - pixels.begin) * stride, stride, 0, channels.size(), flip_, offset_});
      pixel += count;
    }
  }

 private:
  void read_line(int64_t line, Range columns, const ByteRows& start) const {
    const auto& [z, y, x] = window_.axes;
    const int64_t item = line / y.output / z.output;
    const int64_t layer = line / y.output % z.output;
    const Range layer_taps = z.taps_inside(layer);
    const Range row_taps = y.taps_inside(line % y.output);
    for (int64_t tap = 0; tap < x.kernel; ++tap) {
      const int64_t origin = x.locate(0, tap);
      const int64_t first = std::max(columns.begin, ceil_div(-origin, x.stride));
      ByteRows bytes = start;
      bytes.rows = std::min(columns.end, ceil_div(x.input - origin, x.stride)) - first;
      for (int64_t deep = layer_taps.begin; bytes.rows > 0 && deep < layer_taps.end; ++deep) {
        for (int64_t down = row_taps.begin; down < row_taps.end; ++down) {
          const int64_t row =
              (item * z.input + z.locate(layer, deep)) * y.input + y.locate(line % y.output, down);
          bytes.source =
              start.source + (row * x.input + x.locate(first, tap)) * window_.in_channels;
          bytes.target = start.target + (first - columns.begin) * start.target_stride +
                         ((deep * y.kernel + down) * x.kernel + tap) * start.length;
          loops_.widen(bytes);
        }
      }
    }
  }

  const IntegerLoops& loops_;
  const Window& window_;
  const uint8_t* image_;
  uint8_t flip_;
  int16_t offset_;
  bool pads_;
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
  const Window window =
      resolve_window(context.attributes, image, output, filter.shape.slice(2, filter.shape.size()));
  const bool channels_last = context.attributes.flag(kChannelsLast);
  void* result = channels_last ? output.data : context.scratch<std::byte>(output.byte_size());
  if (!channels_last) {
    image.data = context.scratch<std::byte>(image.byte_size());
    copy_strided(context.pool, image.dtype, image.shape, {context.input(0).data, image.strides()},
                 {image.data, strides_with_channels_last(image.shape)});
  }
  int16_t zero_point = 0;
  read_lines(optional_input(context, method.inputs.input_zero), {0, 1}, &zero_point);
  const WindowReader reader(method.loops, window, image, zero_point);
  const IntegerMatrices weights = conv_matrices(context.attributes, filter);
  const auto place = [&](int64_t group) {
    return IntegerProducts::Placement{group, 0, group * weights.columns};
  };
  const auto read_rows = [&](const IntegerBlock& block, int16_t* target, int64_t stride) {
    const Range of_group{block.product * weights.depth, (block.product + 1) * weights.depth};
    reader.read(block.rows, weights.depthwise ? block.columns : of_group, target, stride);
  };
  multiply_integers(context, method,
                    {weights, weights.count, output.size() / window.out_channels, result,
                     window.out_channels, place, read_rows});
  if (!channels_last) {
    copy_strided(context.pool, output.dtype, output.shape,
                 {result, strides_with_channels_last(output.shape)},
                 {output.data, output.strides()});
  }
}

std::span<const OpDef> integer_conv_ops() { return kOps; }

}  // namespace tiercel
