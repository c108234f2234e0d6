// ConvTranspose: one matrix product gives what each input pixel adds through each tap, and each
// output row then collects what falls on it.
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

}  // namespace

std::unique_ptr<Kernel> make_transposed_conv(const KernelRequest& request) {
  return request.node.op == "ConvTranspose"
             ? std::make_unique<TransposedConv>(request, Filter(request))
             : nullptr;
}

}  // namespace tiercel
