// ConvTranspose in ONNX's layout. A product gives what each input pixel adds to an output channel
// through a tap, a few such rows at a time, and each row is then added where it falls.
#include <algorithm>

#include "cpu/column_conv.h"
#include "cpu/gemm.h"
#include "cpu/kernels.h"
#include "cpu/pack.h"
#include "ops/loop_nest.h"

namespace tiercel {
namespace {

class ColumnTransposedConv final : public Kernel {
 public:
  explicit ColumnTransposedConv(const Microkernels& kernels) : kernels_(kernels) {}

  std::string_view name() const override { return "transposed_columns"; }

  void run(KernelContext& context) const override {
    const ConvShape shape(context, WindowKind::kTransposed);
    // Seen from the output, the windows are those of a forward convolution.
    WindowAxes axes = shape.axes;
    for (WindowAxis& axis : axes) {
      std::swap(axis.input, axis.output);
    }
    const Finisher finisher(kernels_, context, false);
    const int64_t pixels = shape.input_pixels;
    const int64_t picture_size = packed_size(kernels_, shape.inputs, pixels);
    const float* pictures = pack_pictures(context, shape, picture_size);
    const float* weights = transpose_weights(context, shape);
    const int64_t block_rows = std::min(kBlockRows, shape.outputs * shape.taps);
    auto* scratch = context.scratch<float>(block_rows * pixels * context.pool.size());
    const int64_t parts = ceil_div(shape.outputs, ceil_div(kBlockRows, shape.taps));
    context.pool.run(shape.batch * shape.groups * parts, [&](int64_t task, int thread) {
      const int64_t product = task / parts;
      const Range channels = split_evenly(shape.outputs, parts, task % parts);
      const float* matrix =
          weights + product % shape.groups * shape.outputs * shape.taps * shape.inputs;
      float* output = context.output().as<float>() + product * shape.outputs * shape.output_pixels;
      float* shares = scratch + thread * block_rows * pixels;
      std::fill(output + channels.begin * shape.output_pixels,
                output + channels.end * shape.output_pixels, 0.0F);
      const int64_t end = pixels > 0 ? channels.end * shape.taps : 0;
      for (int64_t first = channels.begin * shape.taps; first < end; first += block_rows) {
        const int64_t rows = std::min(block_rows, end - first);
        multiply(kernels_, {{matrix + first * shape.inputs, rows, shape.inputs},
                            shape.inputs,
                            pictures + product * picture_size,
                            pixels,
                            {shares, pixels}});
        for (int64_t row = first; row < first + rows; ++row) {
          add_shares(axes, row % shape.taps,
                     {shares + (row - first) * pixels, shares + (row - first + 1) * pixels},
                     output + row / shape.taps * shape.output_pixels);
        }
      }
      const int64_t plane = product * shape.outputs;
      finisher.finish({plane + channels.begin, plane + channels.end}, {0, shape.output_pixels});
    });
  }

 private:
  const float* pack_pictures(KernelContext& context, const ConvShape& shape, int64_t size) const {
    const int64_t pixels = shape.input_pixels;
    const int64_t products = shape.batch * shape.groups;
    const int64_t panels = ceil_div(pixels, kernels_.panel_width);
    auto* packed = context.scratch<float>(checked_multiply(products, size));
    context.pool.run_ranges(
        products * panels, (shape.inputs + 1) * kernels_.panel_width, [&](Range range, int) {
          for (int64_t task = range.begin; task < range.end; ++task) {
            const int64_t first = task % panels * kernels_.panel_width;
            const MatrixView picture{
                context.input(kConvImage).at(task / panels * shape.inputs * pixels), shape.inputs,
                pixels, pixels, 1};
            pack_matrix(kernels_, picture.columns_from(first, kernels_.panel_width),
                        packed + task / panels * size + first * shape.inputs);
          }
        });
    return packed;
  }

  /// Each group's weights, with a row for each output channel and tap.
  static const float* transpose_weights(KernelContext& context, const ConvShape& shape) {
    const Operand& weights = context.input(kConvWeights);
    const int64_t rows = shape.outputs * shape.taps;
    auto* transposed = context.scratch<float>(weights.size());
    if (weights.size() > 0) {
      copy_strided(context.pool, DType::kFloat32, {shape.groups, rows, shape.inputs},
                   {weights.data, {rows * shape.inputs, 1, rows}},
                   {transposed, {rows * shape.inputs, shape.inputs, 1}});
    }
    return transposed;
  }

  static void add_shares(const WindowAxes& axes, int64_t tap, std::span<const float> shares,
                         float* plane) {
    const int64_t stride = axes.back().stride;
    for_each_tap_run(axes, tap, {0, std::ssize(shares)}, [&](const TapRun& run) {
      const float* source = &shares[run.position];
      float* target = plane + run.element;
#pragma GCC unroll 4
      for (int64_t i = 0; i < run.count; ++i) {
        target[i * stride] += source[i];
      }
    });
  }

  const Microkernels& kernels_;
};

}  // namespace

std::unique_ptr<Kernel> make_column_transposed_conv(const KernelRequest& request) {
  return request.node.op == "ConvTranspose"
             ? std::make_unique<ColumnTransposedConv>(request.kernels)
             : nullptr;
}

}  // namespace tiercel
