// Pointwise, direct and grouped convolution, each a matrix product whose rows are read from the
// picture where they lie. Only padding needs a copy, of the picture and not of its windows.
#include <algorithm>

#include "cpu/conv_kernel.h"
#include "cpu/gemm.h"

namespace tiercel {
namespace {

/// The positions along one axis that the windows reach, padding included.
int64_t reached_length(const WindowAxis& axis) {
  return axis.locate(axis.output - 1, axis.kernel - 1) + axis.pad_begin + 1;
}

bool needs_padding(const WindowAxis& axis) {
  return axis.pad_begin > 0 || reached_length(axis) > axis.input;
}

struct Plan {
  Window window;
  bool padded = false;
  /// Of the picture that the product reads.
  int64_t width = 0;
  int64_t height = 0;
  int64_t pixel_stride = 0;
  int64_t depth = 0;
  std::vector<int64_t> offsets;
};

class DirectConv final : public ConvKernel {
 public:
  DirectConv(const KernelRequest& request, const Filter& filter)
      : ConvKernel(request),
        groups_(filter.groups),
        taps_(filter.taps),
        group_size_(packed_size(kernels_, filter.taps * filter.inputs, filter.outputs)),
        weights_(store_weights(request, "panels", groups_ * group_size_, [&](float* packed) {
          for (int64_t group = 0; group < groups_; ++group) {
            pack_matrix(kernels_, filter.matrix(group), packed + group * group_size_);
          }
        })) {}

  std::string_view name() const override {
    return groups_ > 1 ? "grouped" : (taps_ == 1 ? "pointwise" : "direct");
  }

  void plan(KernelContext& context) const override {
    auto& plan = context.state<Plan>();
    plan.window = window_of(context);
    const WindowAxis& x = plan.window.x();
    const WindowAxis& y = plan.window.y();
    plan.padded = needs_padding(x) || needs_padding(y);
    plan.width = plan.padded ? reached_length(x) : x.input;
    plan.height = plan.padded ? reached_length(y) : y.input;
    plan.pixel_stride =
        plan.padded ? plan.window.in_channels : context.input(kConvImage).row_stride();
    // Where the pixels of a window's row follow each other in memory, they are one segment.
    const int64_t channels = plan.window.in_channels / groups_;
    const int64_t merged = x.dilation == 1 && plan.pixel_stride == channels ? x.kernel : 1;
    plan.depth = merged * channels;
    plan.offsets.clear();
    for (int64_t row = 0; row < y.kernel; ++row) {
      for (int64_t column = 0; column < x.kernel; column += merged) {
        plan.offsets.push_back((row * y.dilation * plan.width + column * x.dilation) *
                               plan.pixel_stride);
      }
    }
  }

  void run(KernelContext& context) const override {
    const auto& plan = context.state<Plan>();
    const Window& window = plan.window;
    const GemmRows rows{
        .data = plan.padded ? pad(context, plan) : context.input(kConvImage).as<float>(),
        .count = window.batch * window.y().output * window.x().output,
        .x_step = window.x().stride * plan.pixel_stride,
        .width = window.x().output,
        .y_step = window.y().stride * plan.width * plan.pixel_stride,
        .height = window.y().output,
        .image_step = plan.height * plan.width * plan.pixel_stride};
    const FusedOutput output = output_of(context);
    const int64_t columns = window.out_channels / groups_;
    multiply_all(kernels_, context.pool, groups_, [&](int64_t group) {
      Gemm gemm{rows,
                plan.depth,
                weights_ + group * group_size_,
                columns,
                output.from_column(group * columns),
                plan.offsets};
      gemm.rows.data += group * (window.in_channels / groups_);
      return gemm;
    });
  }

 private:
  static const float* pad(KernelContext& context, const Plan& plan) {
    const Operand& image = context.input(kConvImage);
    const WindowAxis& x = plan.window.x();
    const WindowAxis& y = plan.window.y();
    const int64_t channels = plan.window.in_channels;
    const int64_t lines = plan.window.batch * plan.height;
    auto* padded = context.scratch<float>(element_count(Sizes{lines, plan.width, channels}));
    const int64_t left = std::min(x.pad_begin, plan.width);
    const int64_t pixels = std::min(x.input, plan.width - left);
    const int64_t pixels_at_once = image.row_stride() == channels ? pixels : 1;
    context.pool.run_ranges(lines, plan.width * channels / 4, [&](Range range, int) {
      for (int64_t line = range.begin; line < range.end; ++line) {
        float* target = padded + line * plan.width * channels;
        float* const end = target + plan.width * channels;
        if (const int64_t row = line % plan.height - y.pad_begin; row >= 0 && row < y.input) {
          const float* source = image.as<float>() +
                                (line / plan.height * y.input + row) * x.input * image.row_stride();
          target = std::fill_n(target, left * channels, 0.0F);
          for (int64_t pixel = 0; pixel < pixels; pixel += pixels_at_once) {
            target =
                std::copy_n(source + pixel * image.row_stride(), pixels_at_once * channels, target);
          }
        }
        std::fill(target, end, 0.0F);
      }
    });
    return padded;
  }

  int64_t groups_;
  int64_t taps_;
  int64_t group_size_;
  const float* weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_direct_conv(const KernelRequest& request) {
  return std::make_unique<DirectConv>(request, Filter(request));
}

}  // namespace tiercel
