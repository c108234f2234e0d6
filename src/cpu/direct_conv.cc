// Pointwise, direct and grouped convolution, each a matrix product whose rows are read from the
// picture where they lie. Only padding needs a copy, of the picture and not of its windows, and a
// large picture is copied in bands that stay in the cache.
#include <algorithm>

#include "base/processor.h"
#include "cpu/conv_kernel.h"
#include "cpu/gemm.h"

namespace tiercel {
namespace {

// Every band reads all the weights, so it has this many pixels at least.
constexpr int64_t kMinBandPixels = 16 * kGemmRows;
constexpr int64_t kBandsPerThread = 4;

/// The positions along one axis that `windows` windows reach, padding included.
int64_t reached_length(const WindowAxis& axis, int64_t windows) {
  return axis.locate(windows - 1, axis.kernel - 1) + axis.pad_begin + 1;
}

bool needs_padding(const WindowAxis& axis) {
  return axis.pad_begin > 0 || reached_length(axis, axis.output) > axis.input;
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
  /// Of each padded picture.
  int64_t bands = 1;

  int64_t line_size() const { return width * pixel_stride; }
};

int64_t count_bands(const Plan& plan) {
  const WindowAxis& y = plan.window.y();
  const int64_t line_bytes = checked_multiply(plan.line_size(), sizeof(float));
  const int64_t fitting = (cache_sizes().level2 / 4 / line_bytes - reached_length(y, 1)) / y.stride;
  // Neighbouring bands both copy the lines that their windows share.
  const int64_t least =
      std::max(ceil_div(kMinBandPixels, plan.window.x().output), reached_length(y, 1) / y.stride);
  return std::max<int64_t>(y.output / std::max(fitting, least), 1);
}

/// Writes `lines` of the padded pictures, counted through the batch, to `target`. The pixels of
/// `pictures` are `stride` apart.
void pad_lines(const float* pictures, int64_t stride, const Plan& plan, Range lines,
               float* target) {
  const WindowAxis& x = plan.window.x();
  const WindowAxis& y = plan.window.y();
  const int64_t channels = plan.window.in_channels;
  const int64_t left = std::min(x.pad_begin, plan.width);
  const int64_t pixels = std::min(x.input, plan.width - left);
  const int64_t pixels_at_once = stride == channels ? pixels : 1;
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    float* const end = target + plan.line_size();
    if (const int64_t row = line % plan.height - y.pad_begin; row >= 0 && row < y.input) {
      const float* source = pictures + (line / plan.height * y.input + row) * x.input * stride;
      target = std::fill_n(target, left * channels, 0.0F);
      for (int64_t pixel = 0; pixel < pixels; pixel += pixels_at_once) {
        target = std::copy_n(source + pixel * stride, pixels_at_once * channels, target);
      }
    }
    std::fill(target, end, 0.0F);
    target = end;
  }
}

/// Whether vectors along the depth are fuller than vectors of output channels.
bool is_narrow(const Microkernels& kernels, const Filter& filter) {
  return filter.outputs <= std::min(kNarrowColumns, kernels.lanes / 2) &&
         filter.inputs >= kernels.lanes;
}

void pack_group(const Microkernels& kernels, const Filter& filter, int64_t group, float* packed) {
  const MatrixView matrix = filter.matrix(group);
  if (!is_narrow(kernels, filter)) {
    pack_matrix(kernels, matrix, packed);
    return;
  }
  for (int64_t column = 0; column < matrix.columns; ++column) {
    for (int64_t tap = 0; tap < filter.taps; ++tap) {
      for (int64_t input = 0; input < filter.inputs; ++input) {
        const int64_t index = column * matrix.column_stride + input * matrix.depth_stride + tap;
        *packed++ = read_float(matrix.data, index) * matrix.column_scales[column];
      }
    }
  }
}

class DirectConv final : public ConvKernel, public LineKernel {
 public:
  DirectConv(const KernelRequest& request, const Filter& filter)
      : ConvKernel(request),
        is_narrow_(is_narrow(kernels_, filter)),
        groups_(filter.groups),
        taps_(filter.taps),
        group_size_(is_narrow_
                        ? filter.taps * filter.inputs * filter.outputs
                        : packed_size(kernels_, filter.taps * filter.inputs, filter.outputs)),
        weights_(store_weights(request, "panels", groups_ * group_size_, [&](float* packed) {
          for (int64_t group = 0; group < groups_; ++group) {
            pack_group(kernels_, filter, group, packed + group * group_size_);
          }
        })) {}

  std::string_view name() const override {
    if (is_narrow_) {
      return "narrow";
    }
    return groups_ > 1 ? "grouped" : (taps_ == 1 ? "pointwise" : "direct");
  }

  void plan(KernelContext& context) const override {
    auto& plan = context.state<Plan>();
    plan.window = window_of(context);
    const WindowAxis& x = plan.window.x();
    const WindowAxis& y = plan.window.y();
    plan.padded = needs_padding(x) || needs_padding(y);
    plan.width = plan.padded ? reached_length(x, x.output) : x.input;
    plan.height = plan.padded ? reached_length(y, y.output) : y.input;
    plan.pixel_stride =
        plan.padded ? plan.window.in_channels : context.input(kConvImage).row_stride();
    // Where the pixels of a window's row follow each other in memory, they are one segment.
    const int64_t channels = plan.window.in_channels / groups_;
    const int64_t merged = x.dilation == 1 && plan.pixel_stride == channels ? x.kernel : 1;
    plan.depth = merged * channels;
    plan.bands = plan.padded ? count_bands(plan) : 1;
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
    const Operand& image = context.input(kConvImage);
    const int64_t batch = plan.window.batch;
    if (plan.bands > 1 && batch * plan.bands >= kBandsPerThread * context.pool.size()) {
      run_bands(context, plan);
      return;
    }
    const float* pictures = image.as<float>();
    if (plan.padded) {
      auto* padded =
          context.scratch<float>(element_count(Sizes{batch, plan.height, plan.line_size()}));
      context.pool.run_ranges(batch * plan.height, plan.line_size() / 4, [&](Range lines, int) {
        pad_lines(pictures, image.row_stride(), plan, lines,
                  padded + lines.begin * plan.line_size());
      });
      pictures = padded;
    }
    convolve(plan, pictures, batch * plan.window.y().output, output_of(context), context.pool);
  }

  int64_t weight_bytes() const override { return groups_ * group_size_ * sizeof(float); }

  WindowAxis line_window(const KernelContext& context) const override {
    return context.state<Plan>().window.y();
  }

  int64_t line_scratch(const KernelContext& context, int64_t lines) const override {
    const auto& plan = context.state<Plan>();
    return plan.padded ? checked_multiply(reached_length(plan.window.y(), lines), plan.line_size())
                       : 0;
  }

  void run_lines(const KernelContext& context, const LineJob& job) const override {
    const auto& plan = context.state<Plan>();
    const WindowAxis& y = plan.window.y();
    const int64_t first = job.lines.begin * y.stride;
    if (plan.padded) {
      pad_lines(job.input, context.input(kConvImage).row_stride(), plan,
                {first, first + reached_length(y, job.lines.size())}, job.scratch);
    }
    convolve(plan, plan.padded ? job.scratch : job.input + first * plan.line_size(),
             job.lines.size(), output_of(context, job), ThreadPool::serial());
  }

 private:
  void run_bands(KernelContext& context, const Plan& plan) const {
    const int64_t lines = plan.window.y().output;
    const int64_t size =
        round_up(line_scratch(context, ceil_div(lines, plan.bands)), kFloatsPerLine);
    auto* scratch = context.scratch<float>(checked_multiply(size, context.pool.size()));
    context.pool.run(plan.window.batch * plan.bands, [&](int64_t task, int thread) {
      LineJob job = job_for(context, plan.window, task / plan.bands,
                            split_evenly(lines, plan.bands, task % plan.bands));
      job.scratch = scratch + thread * size;
      run_lines(context, job);
    });
  }

  /// Computes `lines` lines of output, the first of which reads from `pictures` on.
  void convolve(const Plan& plan, const float* pictures, int64_t lines, const FusedOutput& output,
                ThreadPool& pool) const {
    const Window& window = plan.window;
    const GemmRows rows{.data = pictures,
                        .count = lines * window.x().output,
                        .x_step = window.x().stride * plan.pixel_stride,
                        .width = window.x().output,
                        .y_step = window.y().stride * plan.line_size(),
                        .height = window.y().output,
                        .image_step = plan.height * plan.line_size()};
    const int64_t columns = window.out_channels / groups_;
    multiply_all(kernels_, pool, groups_, [&](int64_t group) {
      Gemm gemm{rows,
                plan.depth,
                weights_ + group * group_size_,
                columns,
                output.from(0, group * columns),
                plan.offsets,
                is_narrow_};
      gemm.rows.data += group * (window.in_channels / groups_);
      return gemm;
    });
  }

  bool is_narrow_;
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
