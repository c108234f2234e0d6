// Max and average pools with channels last, global ones included.
#include "cpu/kernels.h"
#include "ops/line_kernel.h"

namespace tiercel {
namespace {

class PoolKernel final : public Kernel, public LineKernel {
 public:
  explicit PoolKernel(const KernelRequest& request)
      : is_max_(request.node.op.ends_with("MaxPool")),
        counts_pads_(request.node.attributes.flag("count_include_pad")),
        reduce_(is_max_ ? request.kernels.max_pool : request.kernels.sum_pool) {}

  std::string_view name() const override { return is_max_ ? "max_pool" : "average_pool"; }
  KernelTraits traits() const override { return {.pitched_inputs = 1, .pitched_output = true}; }

  void plan(KernelContext& context) const override {
    context.state<Window>() = resolve_window(context.attributes, context.input(0), context.output(),
                                             context.attributes.integers("kernel_shape"));
  }

  void run(KernelContext& context) const override {
    const auto& window = context.state<Window>();
    const auto most_taps = [](const WindowAxis& axis) { return std::min(axis.kernel, axis.input); };
    const int64_t taps = most_taps(window.y()) * most_taps(window.x());
    const int64_t cost = window.x().output * window.in_channels * taps / 8;
    context.pool.run_ranges(window.batch * window.y().output, cost, [&](Range lines, int) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        pool_line(window, context.input(0), context.output(), line);
      }
    });
  }

  WindowAxis line_window(const KernelContext& context) const override {
    return context.state<Window>().y();
  }

  void run_lines(const KernelContext& context, const LineJob& job) const override {
    Operand input = context.input(0);
    Operand output = context.output();
    input.data = const_cast<float*>(job.input);
    output.data = job.output;
    for (int64_t line = job.lines.begin; line < job.lines.end; ++line) {
      pool_line(context.state<Window>(), input, output, line);
    }
  }

 private:
  /// `line` counts through the batch.
  void pool_line(const Window& window, const Operand& input, const Operand& output,
                 int64_t line) const {
    const WindowAxis& x = window.x();
    const WindowAxis& y = window.y();
    const int64_t row = line % y.output;
    const Range rows = y.taps_inside(row);
    const int64_t stride = input.row_stride();
    const int64_t first_pixel = (line / y.output * y.input + y.locate(row, rows.begin)) * x.input;
    const int64_t averaged_rows = y.averaged_taps(row, counts_pads_);
    PoolWindow cell{.rows = x.input > 0 ? rows.size() : 0,
                    .row_step = y.dilation * x.input * stride,
                    .column_step = x.dilation * stride,
                    .channels = window.in_channels,
                    .output = output.as<float>() + line * x.output * output.row_stride(),
                    .input_step = x.stride * stride,
                    .output_stride = output.row_stride()};
    for (int64_t column = 0; column < x.output; column += cell.pixels) {
      const Range columns = x.taps_inside(column);
      // The windows that lie wholly inside the input go together.
      const int64_t room = x.input - 1 - x.locate(column, x.kernel - 1);
      cell.pixels =
          columns.size() == x.kernel ? std::min(room / x.stride + 1, x.output - column) : 1;
      cell.input = input.as<float>() + (first_pixel + x.locate(column, columns.begin)) * stride;
      cell.columns = columns.size();
      if (!is_max_) {
        cell.scale = 1 / static_cast<float>(averaged_rows * x.averaged_taps(column, counts_pads_));
      }
      reduce_(cell);
      cell.output += cell.pixels * output.row_stride();
    }
  }

  bool is_max_;
  bool counts_pads_;
  void (*reduce_)(const PoolWindow&);
};

}  // namespace

bool has_fast_pool(const Graph& graph, const Node& node) {
  constexpr auto kPools = std::to_array<std::string_view>(
      {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"});
  if (std::find(kPools.begin(), kPools.end(), node.op) == kPools.end() ||
      node.outputs.size() != 1) {
    return false;
  }
  const Type& input = graph.type(node.inputs[0]);
  return input.dtype == DType::kFloat32 && (input.has_rank(3) || input.has_rank(4));
}

std::unique_ptr<Kernel> make_pool(const KernelRequest& request) {
  return has_fast_pool(request.graph, request.node) ? std::make_unique<PoolKernel>(request)
                                                    : nullptr;
}

}  // namespace tiercel
