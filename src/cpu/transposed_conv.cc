// ConvTranspose. In general, one matrix product gives what each input pixel adds through each tap,
// and each output row then collects what falls on it. Windows that tile the output need no second
// step.
#include <algorithm>

#include "cpu/conv_kernel.h"
#include "cpu/gemm.h"

namespace tiercel {
namespace {

class TransposedConv final : public ConvKernel {
 public:
  TransposedConv(const KernelRequest& request, const Filter& filter)
      : ConvKernel(request),
        columns_(filter.taps * filter.outputs),
        weights_(store_weights(request, "transposed",
                               packed_size(kernels_, filter.inputs, columns_),
                               [&](float* packed) { pack(filter, packed); })) {}

  std::string_view name() const override { return "transposed"; }

  void plan(KernelContext& context) const override {
    context.state<Window>() = window_of(context, WindowKind::kTransposed);
  }

  void run(KernelContext& context) const override {
    const auto& window = context.state<Window>();
    const Operand& image = context.input(kConvImage);
    const int64_t pixels = window.batch * window.y().input * window.x().input;
    auto* shares = context.scratch<float>(checked_multiply(pixels, columns_));
    multiply_all(kernels_, context.pool, 1, [&](int64_t) {
      return Gemm{{image.as<float>(), pixels, image.row_stride()},
                  window.in_channels,
                  weights_,
                  columns_,
                  {shares, columns_}};
    });
    const FusedOutput output = output_of(context);
    const int64_t cost = window.x().output * window.out_channels;
    context.pool.run_ranges(window.batch * window.y().output, cost, [&](Range lines, int) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        collect_line(window, shares, output, line);
      }
    });
  }

 private:
  /// The matrix has a row for each input channel; its columns are taps and then output channels.
  void pack(const Filter& filter, float* packed) const {
    std::vector<float> matrix;
    for (int64_t input = 0; input < filter.inputs; ++input) {
      for (int64_t column = 0; column < columns_; ++column) {
        const int64_t channel = column % filter.outputs;
        const int64_t index = input * columns_ + channel * filter.taps + column / filter.outputs;
        matrix.push_back(read_float(filter.data, index) * filter.scales[channel]);
      }
    }
    pack_matrix(kernels_, {matrix.data(), filter.inputs, columns_, columns_, 1}, packed);
  }

  void collect_line(const Window& window, const float* shares, const FusedOutput& output,
                    int64_t line) const {
    const WindowAxis& x = window.x();
    const WindowAxis& y = window.y();
    const int64_t channels = window.out_channels;
    const Range pixels{line * x.output, (line + 1) * x.output};
    const auto add = [&](const BinaryBlock::Input& a, const BinaryBlock::Input& b, float* target,
                         int64_t stride, int64_t count) {
      kernels_.binary(BinaryKind::kAdd, {a, b, target, stride, count, channels});
    };
    const float zero = 0;
    const auto or_zero = [&](const float* data, int64_t stride) {
      return data != nullptr ? BinaryBlock::Input{data, stride, false}
                             : BinaryBlock::Input{&zero, 0, true};
    };
    const Epilogue start = output.epilogue(pixels.begin);
    add(or_zero(start.bias, 0), or_zero(start.addend, start.addend_stride), output.at(pixels.begin),
        output.stride, x.output);
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      const int64_t down = line % y.output - y.locate(0, tap / x.kernel);
      if (down < 0 || down % y.stride != 0 || down / y.stride >= y.input) {
        continue;
      }
      const int64_t origin = x.locate(0, tap % x.kernel);
      const int64_t first = std::max<int64_t>(ceil_div(-origin, x.stride), 0);
      const int64_t count = std::min(x.input, ceil_div(x.output - origin, x.stride)) - first;
      const int64_t source = (line / y.output * y.input + down / y.stride) * x.input + first;
      float* target = output.at(pixels.begin + origin + first * x.stride);
      add({target, x.stride * output.stride, false},
          {shares + source * columns_ + tap * channels, columns_, false}, target,
          x.stride * output.stride, count);
    }
    if (!output.activation.is_identity()) {
      output.activate(kernels_, pixels, {0, channels});
    }
  }

  int64_t columns_;
  const float* weights_;
};

/// Each output pixel comes from one input pixel through one tap. So a row of the input and a tap
/// make a product, which goes straight to every so many pixels of an output row.
class UpsamplingConv final : public ConvKernel {
 public:
  UpsamplingConv(const KernelRequest& request, const Filter& filter)
      : ConvKernel(request),
        tap_size_(packed_size(kernels_, filter.inputs, filter.outputs)),
        weights_(store_weights(request, "taps", filter.taps * tap_size_,
                               [&](float* packed) { pack(filter, packed); })) {}

  std::string_view name() const override { return "upsampling"; }

  void plan(KernelContext& context) const override {
    context.state<Window>() = window_of(context, WindowKind::kTransposed);
  }

  void run(KernelContext& context) const override {
    const auto& window = context.state<Window>();
    const WindowAxis& x = window.x();
    const Operand& image = context.input(kConvImage);
    const FusedOutput output = output_of(context);
    const int64_t taps = window.taps();
    const int64_t products = window.batch * window.y().input * taps;
    multiply_all(kernels_, context.pool, products, [&](int64_t index) {
      const float* line = image.as<float>() + index / taps * x.input * image.row_stride();
      FusedOutput pixels = output.from(index / x.kernel * x.output + index % x.kernel, 0);
      pixels.stride *= x.kernel;
      pixels.addend_stride *= x.kernel;
      return Gemm{{line, x.input, image.row_stride()},
                  window.in_channels,
                  weights_ + index % taps * tap_size_,
                  window.out_channels,
                  pixels};
    });
  }

 private:
  void pack(const Filter& filter, float* packed) const {
    for (int64_t tap = 0; tap < filter.taps; ++tap) {
      const MatrixView matrix{.data = static_cast<const char*>(filter.data) + tap * sizeof(float),
                              .depth = filter.inputs,
                              .depth_stride = filter.outputs * filter.taps,
                              .columns = filter.outputs,
                              .column_stride = filter.taps,
                              .column_scales = filter.scales.data()};
      pack_matrix(kernels_, matrix, packed + tap * tap_size_);
    }
  }

  int64_t tap_size_;
  const float* weights_;
};

/// Whether the windows cover the output once each, with nothing cut off and nothing added.
bool tiles_output(const Attributes& attributes, const Filter& filter) {
  const auto all_are = [&](std::string_view name, int64_t value) {
    const std::span<const int64_t> values = attributes.integers(name);
    return std::count(values.begin(), values.end(), value) == std::ssize(values);
  };
  return std::ranges::equal(attributes.integers("strides"),
                            filter.shape.slice(2, filter.shape.size())) &&
         attributes.integers("output_shape").empty() && all_are("dilations", 1) &&
         all_are("pads", 0) && all_are("output_padding", 0);
}

}  // namespace

std::unique_ptr<Kernel> make_upsampling_conv(const KernelRequest& request) {
  if (request.node.op != "ConvTranspose") {
    return nullptr;
  }
  const Filter filter(request);
  return filter.outputs >= request.kernels.lanes && tiles_output(request.node.attributes, filter)
             ? std::make_unique<UpsamplingConv>(request, filter)
             : nullptr;
}

std::unique_ptr<Kernel> make_transposed_conv(const KernelRequest& request) {
  return request.node.op == "ConvTranspose"
             ? std::make_unique<TransposedConv>(request, Filter(request))
             : nullptr;
}

}  // namespace tiercel
