// Convolution in which each channel has a filter of its own, by rows of the output.
#include <algorithm>

#include "base/processor.h"
#include "cpu/conv_kernel.h"

namespace tiercel {
namespace {

class DepthwiseConv final : public ConvKernel, public LineKernel {
 public:
  DepthwiseConv(const KernelRequest& request, const Filter& filter)
      : ConvKernel(request),
        taps_(filter.taps),
        tap_stride_(round_up(filter.groups, kernels_.lanes)),
        weights_(store_weights(request, "depthwise", filter.taps * tap_stride_, [&](float* packed) {
          std::fill_n(packed, filter.taps * tap_stride_, 0.0F);
          for (int64_t channel = 0; channel < filter.groups; ++channel) {
            for (int64_t tap = 0; tap < filter.taps; ++tap) {
              packed[tap * tap_stride_ + channel] =
                  read_float(filter.data, channel * filter.taps + tap) * filter.scales[channel];
            }
          }
        })) {}

  std::string_view name() const override { return "depthwise"; }

  void plan(KernelContext& context) const override { context.state<Window>() = window_of(context); }

  void run(KernelContext& context) const override {
    const auto& window = context.state<Window>();
    const int64_t height = window.y().output;
    const int64_t cost = window.x().output * window.in_channels * window.taps() / kernels_.lanes;
    context.pool.run_ranges(window.batch * height, cost, [&](Range lines, int) {
      for (int64_t picture = lines.begin / height; picture * height < lines.end; ++picture) {
        const Range own{std::max<int64_t>(lines.begin - picture * height, 0),
                        std::min(lines.end - picture * height, height)};
        run_lines(context, job_for(context, window, picture, own));
      }
    });
  }

  int64_t weight_bytes() const override { return taps_ * tap_stride_ * sizeof(float); }

  WindowAxis line_window(const KernelContext& context) const override {
    return context.state<Window>().y();
  }

  void run_lines(const KernelContext& context, const LineJob& job) const override {
    const auto& window = context.state<Window>();
    const WindowAxis& x = window.x();
    const WindowAxis& y = window.y();
    const Operand& image = context.input(kConvImage);
    const FusedOutput output = output_of(context, job);
    const int64_t line_stride = x.input * image.row_stride();
    const bool prefetches = !job.is_cached && image.byte_size() > cache_sizes().level2;
    for (int64_t line = job.lines.begin; line < job.lines.end; ++line) {
      const Range taps = y.taps_inside(line);
      const int64_t pixel = (line - job.lines.begin) * x.output;
      kernels_.depthwise({.input = job.input + y.locate(line, taps.begin) * line_stride,
                          .weights = weights_ + taps.begin * x.kernel * tap_stride_,
                          .kernel_rows = taps.size(),
                          .row_step = y.dilation * line_stride,
                          .input_width = x.input,
                          .input_stride = image.row_stride(),
                          .kernel_width = x.kernel,
                          .stride = x.stride,
                          .dilation = x.dilation,
                          .pad = x.pad_begin,
                          .channels = window.in_channels,
                          .output = output.at(pixel),
                          .output_width = x.output,
                          .output_stride = output.stride,
                          .epilogue = output.epilogue(pixel),
                          .prefetches = prefetches});
      output.finish(kernels_, {pixel, pixel + x.output}, {0, window.in_channels});
    }
  }

 private:
  int64_t taps_;
  int64_t tap_stride_;
  const float* weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_depthwise_conv(const KernelRequest& request) {
  const Filter filter(request);
  const bool is_depthwise = filter.inputs == 1 && filter.outputs == 1;
  return is_depthwise ? std::make_unique<DepthwiseConv>(request, filter) : nullptr;
}

}  // namespace tiercel
