// Pad: each output row is a few runs of pixels, which are copied or filled.
#include "cpu/copy.h"
#include "cpu/kernels.h"
#include "cpu/picture_rows.h"
#include "ops/padding.h"

namespace tiercel {
namespace {

/// Columns of the output that come from evenly spaced ones of the input.
struct ColumnRun {
  int64_t target;
  int64_t source;  ///< Negative for the constant.
  int64_t count = 1;
  int64_t step = 0;
};

struct PadPlan {
  std::optional<size_t> x_axis;
  std::vector<int64_t> rows;
  std::vector<ColumnRun> runs;
};

void find_runs(std::span<const int64_t> positions, std::vector<ColumnRun>& runs) {
  runs.clear();
  for (int64_t column = 0; column < std::ssize(positions); ++column) {
    const int64_t source = positions[column];
    const bool is_alike = column > 0 && (source < 0) == (runs.back().source < 0);
    const int64_t step = is_alike ? source - positions[column - 1] : 0;
    if (is_alike && (runs.back().count == 1 || runs.back().step == step)) {
      runs.back().step = step;
      ++runs.back().count;
    } else {
      runs.push_back({column, source});
    }
  }
}

void fill_pixels(const PictureRows& pictures, float* first, int64_t count, float value) {
  const int64_t at_once = pictures.pixel_stride == pictures.channels ? count : 1;
  for (int64_t pixel = 0; pixel < count; pixel += at_once) {
    std::fill_n(first + pixel * pictures.pixel_stride, at_once * pictures.channels, value);
  }
}

class PadKernel final : public Kernel {
 public:
  explicit PadKernel(const KernelRequest& request) : portable_(request.node.definition->run) {}

  std::string_view name() const override { return "pad"; }
  KernelTraits traits() const override { return {.pitched_inputs = 1, .pitched_output = true}; }

  void plan(KernelContext& context) const override {
    auto& plan = context.state<PadPlan>();
    const Padding padding(context);
    plan.x_axis = find_x_axis(context.input(0), padding.axes());
    if (plan.x_axis) {
      const std::span<const int64_t> rows = padding.positions(*plan.x_axis - 1);
      plan.rows.assign(rows.begin(), rows.end());
      find_runs(padding.positions(*plan.x_axis), plan.runs);
    }
  }

  void run(KernelContext& context) const override {
    const auto& plan = context.state<PadPlan>();
    if (!plan.x_axis) {
      run_densely(context, portable_);
      return;
    }
    const PictureRows input(context.input(0), *plan.x_axis);
    const PictureRows output(context.output(), *plan.x_axis);
    const auto* given = static_cast<const float*>(Padding(context).fill());
    const float constant = given != nullptr ? *given : 0;
    context.pool.run_ranges(output.rows, output.width * output.channels / 2, [&](Range rows, int) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t y = plan.rows[row % output.height];
        for (const ColumnRun& run : plan.runs) {
          float* target = output.row(row) + run.target * output.pixel_stride;
          if (y < 0 || run.source < 0) {
            fill_pixels(output, target, run.count, constant);
            continue;
          }
          const float* source = input.row(row / output.height * input.height + y);
          copy_rows(source + run.source * input.pixel_stride, target,
                    {run.count, run.step * input.pixel_stride, output.pixel_stride},
                    output.channels);
        }
      }
    });
  }

 private:
  KernelFunction portable_;
};

}  // namespace

std::unique_ptr<Kernel> make_pad(const KernelRequest& request) {
  return request.node.op == "Pad" ? std::make_unique<PadKernel>(request) : nullptr;
}

}  // namespace tiercel
