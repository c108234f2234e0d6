// Convolution whose windows lie largely in the padding, as dilated ones do on a small picture. Each
// tap is a product over just the pixels that it meets, and each output line collects its shares.
#include <algorithm>

#include "cpu/conv_kernel.h"
#include "cpu/gemm.h"
#include "cpu/pixel_line.h"

namespace tiercel {
namespace {

/// With fewer, collecting a share costs too much beside computing it.
constexpr int64_t kLeastInputs = 64;
/// The shares take up to this many times the memory of the output.
constexpr int64_t kMostTaps = 25;
constexpr double kMostTapsInside = 0.7;
/// Where the picture's size is free, a dilation this large is taken to reach far beyond it.
constexpr int64_t kWideDilation = 6;

/// The windows whose tap `tap` is inside the picture.
Range windows_inside(const WindowAxis& axis, int64_t tap) {
  return PixelLine{axis.locate(0, tap), axis.stride, axis.input}.inside(axis.output);
}

bool is_largely_padding(const KernelRequest& request, const Filter& filter) {
  const Dims& input = *request.graph.type(request.node.inputs[kConvImage]).shape;
  const Dims& output = *request.graph.type(request.node.outputs[0]).shape;
  const Attributes& attributes = request.node.attributes;
  Sizes input_sizes;
  Sizes output_sizes;
  for (size_t i = 1; i + 1 < input.size(); ++i) {
    if (!input[i].is_number() || !output[i].is_number()) {
      return std::ranges::any_of(attributes.integers("dilations"),
                                 [](int64_t dilation) { return dilation >= kWideDilation; }) &&
             std::ranges::any_of(attributes.integers("pads"),
                                 [](int64_t pad) { return pad >= kWideDilation; });
    }
    input_sizes.push_back(input[i].number());
    output_sizes.push_back(output[i].number());
  }
  double inside = 1;
  double all = 1;
  for (const WindowAxis& axis : resolve_axes(attributes, input_sizes, output_sizes,
                                             filter.shape.slice(2, filter.shape.size()))) {
    double windows = 0;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      windows += static_cast<double>(windows_inside(axis, tap).size());
    }
    inside *= windows;
    all *= static_cast<double>(axis.kernel) * static_cast<double>(axis.output);
  }
  return inside < kMostTapsInside * all;
}

/// The outputs that one tap adds to.
struct Share {
  int64_t tap;
  Range lines;
  Range pixels;
  /// Of its [picture][line][pixel][channel] in the scratch memory.
  int64_t offset;
};

struct Plan {
  Window window;
  std::vector<Share> shares;
  int64_t scratch_size = 0;
};

/// Writes one output line, counted through the batch.
void collect_line(const Plan& plan, const float* products, int64_t index,
                  const FusedOutput& output) {
  const int64_t channels = plan.window.out_channels;
  const int64_t picture = index / plan.window.y().output;
  const int64_t line = index % plan.window.y().output;
  const int64_t first = index * plan.window.x().output;
  for (int64_t pixel = 0; pixel < plan.window.x().output; ++pixel) {
    float* sums = output.at(first + pixel);
    const auto add = [&](const float* terms) {
      std::transform(sums, sums + channels, terms, sums, std::plus<>());
    };
    // The addend may be the output's own memory, so it comes first.
    if (const float* addend = output.from(first + pixel, 0).addend; addend == nullptr) {
      std::fill_n(sums, channels, 0.0F);
    } else if (addend != sums) {
      std::copy_n(addend, channels, sums);
    }
    if (output.bias != nullptr) {
      add(output.bias);
    }
    for (const auto& [tap, lines, pixels, offset] : plan.shares) {
      if (line >= lines.begin && line < lines.end && pixel >= pixels.begin && pixel < pixels.end) {
        const int64_t row = picture * lines.size() + line - lines.begin;
        add(products + offset + (row * pixels.size() + pixel - pixels.begin) * channels);
      }
    }
  }
}

class TapwiseConv final : public ConvKernel {
 public:
  TapwiseConv(const KernelRequest& request, const Filter& filter)
      : ConvKernel(request),
        tap_size_(packed_size(kernels_, filter.inputs, filter.outputs)),
        weights_(store_weights(request, "tap by tap", filter.taps * tap_size_, [&](float* packed) {
          MatrixView matrix = filter.matrix(0);
          matrix.segments = 1;
          for (int64_t tap = 0; tap < filter.taps; ++tap) {
            matrix.data = static_cast<const char*>(filter.data) + tap * sizeof(float);
            pack_matrix(kernels_, matrix, packed + tap * tap_size_);
          }
        })) {}

  std::string_view name() const override { return "tapwise"; }

  void plan(KernelContext& context) const override {
    auto& plan = context.state<Plan>();
    plan.window = window_of(context);
    const Window& window = plan.window;
    plan.shares.clear();
    plan.scratch_size = 0;
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      const Range lines = windows_inside(window.y(), tap / window.x().kernel);
      const Range pixels = windows_inside(window.x(), tap % window.x().kernel);
      const int64_t size =
          element_count(Sizes{window.batch, lines.size(), pixels.size(), window.out_channels});
      if (size > 0) {
        plan.shares.push_back({tap, lines, pixels, plan.scratch_size});
        plan.scratch_size = checked_add(plan.scratch_size, size);
      }
    }
  }

  void run(KernelContext& context) const override {
    const auto& plan = context.state<Plan>();
    const Window& window = plan.window;
    auto* products = context.scratch<float>(plan.scratch_size);
    for (const Share& share : plan.shares) {
      const Gemm gemm{rows_of(context.input(kConvImage), window, share), window.in_channels,
                      weights_ + share.tap * tap_size_, window.out_channels,
                      FusedOutput{.data = products + share.offset, .stride = window.out_channels}};
      multiply_all(kernels_, context.pool, 1, [&](int64_t) { return gemm; });
    }
    const FusedOutput output = output_of(context);
    const int64_t width = window.x().output;
    const auto collect = [&](Range lines, int) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        collect_line(plan, products, line, output);
        output.activate(kernels_, {line * width, (line + 1) * width}, {0, window.out_channels});
      }
    };
    context.pool.run_ranges(window.batch * window.y().output, width * window.out_channels, collect);
  }

 private:
  static GemmRows rows_of(const Operand& image, const Window& window, const Share& share) {
    const WindowAxis& x = window.x();
    const WindowAxis& y = window.y();
    const int64_t line_size = x.input * image.row_stride();
    const int64_t line = y.locate(share.lines.begin, share.tap / x.kernel);
    const int64_t pixel = x.locate(share.pixels.begin, share.tap % x.kernel);
    return {.data = image.as<float>() + line * line_size + pixel * image.row_stride(),
            .count = window.batch * share.lines.size() * share.pixels.size(),
            .x_step = x.stride * image.row_stride(),
            .width = share.pixels.size(),
            .y_step = y.stride * line_size,
            .height = share.lines.size(),
            .image_step = y.input * line_size};
  }

  int64_t tap_size_;
  const float* weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_tapwise_conv(const KernelRequest& request) {
  const Filter filter(request);
  const bool fits = filter.groups == 1 && filter.inputs >= kLeastInputs &&
                    filter.outputs > kNarrowColumns && filter.taps > 1 && filter.taps <= kMostTaps;
  return fits && is_largely_padding(request, filter)
             ? std::make_unique<TapwiseConv>(request, filter)
             : nullptr;
}

}  // namespace tiercel
