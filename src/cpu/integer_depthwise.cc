// Depthwise convolution of 8-bit integers. Its sums are so short that float32 holds them exactly,
// and products of floats need no shuffling. So bands of lines go through the float microkernel.
#include <bit>

#include "base/processor.h"
#include "cpu/kernels.h"
#include "microkernels/integer.h"
#include "ops/quantized/integer_output.h"
#include "ops/window.h"

namespace tiercel {
namespace {

/// The sums start here, where floats are 1 apart. So their bits are the integers, plus a constant.
constexpr float kFirstSum = 0x1.8p23F;
constexpr float kLargestSum = 0x1p22F - 1;

/// [taps][channels padded to whole vectors], less the zero points, and then a row of kFirstSum.
/// Empty if a sum could grow too large.
std::vector<float> pack_filters(const Tensor& weights, const Tensor* zero_points, int64_t stride) {
  const int64_t channels = weights.shape()[0];
  const int64_t taps = static_cast<int64_t>(weights.size()) / channels;
  const std::vector<float> values = to_vector<float>(weights);
  const std::vector<float> zeros =
      zero_points != nullptr ? to_vector<float>(*zero_points) : std::vector<float>{0};
  std::vector<float> packed(taps * stride);
  for (int64_t channel = 0; channel < channels; ++channel) {
    float reach = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float weight = values[channel * taps + tap] - zeros[channel % std::ssize(zeros)];
      packed[tap * stride + channel] = weight;
      reach += 255 * std::fabs(weight);
    }
    if (reach > kLargestSum) {
      return {};
    }
  }
  packed.resize(packed.size() + stride, kFirstSum);
  return packed;
}

/// Some lines of one picture's output, and a thread's memory for them.
struct Band {
  int64_t picture;
  Range lines;
  /// The lines of the input from `first_input` on, less their zero point.
  float* input;
  int64_t first_input;
  float* sums;
  SumSpan* spans;
};

class IntegerDepthwise final : public Kernel {
 public:
  IntegerDepthwise(const KernelRequest& request, const IntegerMicrokernels& loops,
                   const float* weights, int64_t tap_stride)
      : kernels_(request.kernels),
        loops_(loops),
        inputs_(quantized_inputs(request.node)),
        weights_(weights),
        tap_stride_(tap_stride) {}

  std::string_view name() const override { return "integer_depthwise"; }
  KernelTraits traits() const override {
    return {.packed_inputs = 1U << inputs_.weights, .pitched_output = true};
  }

  void plan(KernelContext& context) const override {
    const Sizes& filter = context.input(inputs_.weights).shape;
    context.state<Window>() = resolve_window(context.attributes, context.input(0), context.output(),
                                             filter.slice(2, filter.size()));
  }

  void run(KernelContext& context) const override {
    const auto& window = context.state<Window>();
    const WindowAxis& y = window.y();
    const int64_t channels = window.in_channels;
    const int64_t line_size = window.x().input * channels;
    const int64_t reach = y.locate(0, y.kernel - 1) + y.pad_begin + 1;
    const int64_t fitting = cache_sizes().level2 / 16 / std::max<int64_t>(line_size, 1);
    // Neighbouring bands both convert the lines that their windows share.
    const int64_t height = std::max(fitting, 4 * reach) / y.stride + 1;
    const int64_t bands =
        std::min(round_up(ceil_div(y.output, height), context.pool.size()), y.output);
    const int64_t band_size = std::min((height - 1) * y.stride + reach, y.input) * line_size;
    const int64_t sums_size = round_up(window.x().output * channels + kIntegerColumns, 16);
    const int64_t floats = round_up(band_size, 16) + sums_size;
    const int64_t spans = count_spans(window.x().output, channels);
    auto* all_floats = context.scratch<float>(checked_multiply(floats, context.pool.size()));
    auto* all_spans = context.scratch<SumSpan>(checked_multiply(spans, context.pool.size()));
    const IntegerMethod method{inputs_, loops_.products};
    const IntegerOutput output(context, method, channels, std::bit_cast<int32_t>(kFirstSum));
    const int64_t cost = y.output / bands * sums_size * window.taps() / kernels_.lanes;
    context.pool.run_ranges(window.batch * bands, cost, [&](Range tasks, int thread) {
      float* const own = all_floats + thread * floats;
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const Range lines = split_evenly(y.output, bands, task % bands);
        const int64_t first_input = std::clamp<int64_t>(y.locate(lines.begin, 0), 0, y.input);
        const Band band{task / bands, lines, own + sums_size,
                        first_input,  own,   all_spans + thread * spans};
        convert_band(context, window, band);
        for (int64_t line = lines.begin; line < lines.end; ++line) {
          sum_line(window, band, line);
          write_line(context, output, band, line);
        }
      }
    });
  }

 private:
  void convert_band(const KernelContext& context, const Window& window, const Band& band) const {
    const WindowAxis& y = window.y();
    const int64_t line_size = window.x().input * window.in_channels;
    const int64_t end =
        std::clamp(y.locate(band.lines.end - 1, y.kernel - 1) + 1, band.first_input, y.input);
    const Operand& image = context.input(0);
    const uint8_t flip = sign_flip(image.dtype);
    int32_t zero_point = 0;
    read_lines(optional_input(context, inputs_.input_zero), {0, 1}, &zero_point);
    loops_.dequantize({1, zero_point + flip, flip},
                      image.as<uint8_t>() + (band.picture * y.input + band.first_input) * line_size,
                      band.input, (end - band.first_input) * line_size);
  }

  void sum_line(const Window& window, const Band& band, int64_t line) const {
    const WindowAxis& x = window.x();
    const WindowAxis& y = window.y();
    const int64_t channels = window.in_channels;
    const Range taps = y.taps_inside(line);
    const int64_t first_row = taps.size() > 0 ? y.locate(line, taps.begin) - band.first_input : 0;
    kernels_.depthwise({.input = band.input + first_row * x.input * channels,
                        .weights = weights_ + taps.begin * x.kernel * tap_stride_,
                        .kernel_rows = taps.size(),
                        .row_step = y.dilation * x.input * channels,
                        .input_width = x.input,
                        .input_stride = channels,
                        .kernel_width = x.kernel,
                        .stride = x.stride,
                        .dilation = x.dilation,
                        .pad = x.pad_begin,
                        .channels = channels,
                        .output = band.sums,
                        .output_width = x.output,
                        .output_stride = channels,
                        .epilogue = {.bias = weights_ + window.taps() * tap_stride_},
                        .prefetches = false});
  }

  void write_line(const KernelContext& context, const IntegerOutput& output, const Band& band,
                  int64_t line) const {
    const auto& window = context.state<Window>();
    const WindowAxis& x = window.x();
    const WindowAxis& y = window.y();
    const auto add_terms = [&](int64_t column, int64_t channel, FloatSum& sum) {
      const Range rows = y.taps_inside(line);
      const Range columns = x.taps_inside(column);
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j) {
          const int64_t pixel =
              (y.locate(line, i) - band.first_input) * x.input + x.locate(column, j);
          sum.add(static_cast<int32_t>(band.input[pixel * window.in_channels + channel]),
                  static_cast<int32_t>(weights_[(i * x.kernel + j) * tap_stride_ + channel]));
        }
      }
    };
    const Operand& result = context.output();
    const int64_t first = (band.picture * y.output + line) * x.output;
    output.write({.sums = reinterpret_cast<int32_t*>(band.sums),
                  .stride = window.in_channels,
                  .rows = {first, first + x.output},
                  .columns = {0, window.in_channels},
                  .output = result.at(first * result.row_stride()),
                  .output_stride = result.row_stride(),
                  .spans = band.spans,
                  .add_terms = add_terms});
  }

  const Microkernels& kernels_;
  IntegerMicrokernels loops_;
  const QuantizedInputs& inputs_;
  const float* weights_;
  int64_t tap_stride_;
};

}  // namespace

std::unique_ptr<Kernel> make_integer_depthwise(const KernelRequest& request) {
  const Node& node = request.node;
  if (!is_integer_conv(node) || !node.attributes.flag(kChannelsLast)) {
    return nullptr;
  }
  const QuantizedInputs& inputs = quantized_inputs(node);
  const std::vector sources{node.inputs[inputs.weights], node.input(inputs.weight_zero)};
  const Tensor* weights = request.graph.constant(sources[0]);
  const Tensor* zero_points = request.graph.constant(sources[1]);
  const std::optional<IntegerMicrokernels> loops = integer_microkernels(request.kernels);
  const int64_t groups = node.attributes.integer("group", 1);
  if (!loops || weights == nullptr || (sources[1] != kAbsent && zero_points == nullptr) ||
      weights->size() == 0 || weights->shape().size() > 4 || weights->shape()[0] != groups ||
      weights->shape()[1] != 1) {
    return nullptr;
  }
  const int64_t stride = round_up(groups, request.kernels.lanes);
  const std::vector<float> packed = pack_filters(*weights, zero_points, stride);
  if (packed.empty()) {
    return nullptr;
  }
  const float* stored = store_floats(request, sources, "integer depthwise", std::ssize(packed),
                                     [&](float* target) { std::ranges::copy(packed, target); });
  return std::make_unique<IntegerDepthwise>(request, *loops, stored, stride);
}

}  // namespace tiercel
