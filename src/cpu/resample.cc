// Resize and Pad along two neighbouring axes, in either layout, as one pass over the output's rows.
#include "cpu/copy.h"
#include "cpu/kernels.h"
#include "ops/op_def.h"
#include "ops/padding.h"
#include "ops/resize_tables.h"

namespace tiercel {
namespace {

/// An array as pictures whose columns lie along `x_axis`, which is one of its last two.
struct Pictures {
  Pictures(const Operand& operand, size_t x_axis)
      : data(operand.as<float>()),
        rows(element_count(operand.shape.slice(0, x_axis))),
        height(operand.shape[x_axis - 1]),
        width(operand.shape[x_axis]),
        channels(x_axis + 1 < operand.shape.size() ? operand.shape.back() : 1),
        pixel_stride(operand.strides()[x_axis]),
        row_stride(operand.strides()[x_axis - 1]) {}

  float* row(int64_t index) const { return data + index * row_stride; }

  float* data;
  int64_t rows;  ///< Of all the pictures.
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t pixel_stride;
  int64_t row_stride;
};

/// The axis that Pictures can have as columns, if `changed` are only that and the one before it.
std::optional<size_t> find_x_axis(const Operand& input, const Sizes& changed) {
  const int64_t rank = std::ssize(input.shape);
  const int64_t x = contains(changed, rank - 1) ? rank - 1 : rank - 2;
  const bool fits = x >= 1 && input.size() > 0 && std::ranges::all_of(changed, [&](int64_t axis) {
                      return axis == x || axis == x - 1;
                    });
  return fits ? std::optional<size_t>(x) : std::nullopt;
}

/// Runs a portable kernel, on dense copies of the first input and the output if they have a pitch.
void run_densely(KernelContext& context, KernelFunction portable) {
  const auto dense_twin = [&](const Operand& operand) {
    return Operand{operand.dtype, operand.shape,
                   operand.pitch == 0 ? operand.data : context.scratch<float>(operand.size())};
  };
  const auto copy = [&](const Operand& from, const Operand& to) {
    if (from.data != to.data) {
      copy_floats(context.pool, {from.shape, {from.data, from.strides()}, {to.data, to.strides()}});
    }
  };
  const Operand input = dense_twin(context.input(0));
  Operand output = dense_twin(context.output());
  auto inputs = SmallVector<const Operand*>::from(context.inputs);
  inputs[0] = &input;
  const std::array outputs{&output};
  KernelContext dense = context;
  dense.inputs = inputs;
  dense.outputs = outputs;
  copy(context.input(0), input);
  portable(dense);
  copy(output, context.output());
}

/// Replacing idle taps takes time with the square of their number.
constexpr int64_t kMostTaps = 1024;

/// The same number of taps for each position along an axis of the output.
struct TapTable {
  std::vector<BlendTap> taps;
  int64_t width = 1;

  /// Returns false if a position has too many.
  bool fill(const resize::Resampling& resampling, size_t axis, int64_t length, int64_t stride) {
    taps.clear();
    if (!contains(resampling.axes(), axis)) {
      for (int64_t position = 0; position < length; ++position) {
        taps.push_back({position * stride, 1});
      }
    } else if (resampling.settings().mode == resize::Mode::kNearest) {
      for (const int64_t position : resampling.nearest(axis)) {
        taps.push_back({position * stride, 1});
      }
    } else {
      for (const resize::Tap& tap : resampling.taps(axis)) {
        taps.push_back({tap.position * stride, static_cast<float>(tap.weight)});
      }
    }
    width = std::ssize(taps) / length;
    if (width > kMostTaps) {
      return false;
    }
    for (int64_t position = 0; position < length; ++position) {
      replace_idle_taps(std::span(taps).subspan(position * width, width));
    }
    return true;
  }

  /// A weight of 0 would turn an infinity into NaN, so such a tap takes half of the heaviest.
  static void replace_idle_taps(std::span<BlendTap> own) {
    for (BlendTap& tap : own) {
      if (tap.weight == 0) {
        BlendTap& heaviest = *std::ranges::max_element(own, {}, &BlendTap::weight);
        heaviest.weight /= 2;
        tap = heaviest;
      }
    }
  }
};

struct ResizePlan {
  std::optional<size_t> x_axis;
  TapTable rows;  ///< Its offsets count rows.
  TapTable columns;
};

class ResizeKernel final : public Kernel {
 public:
  explicit ResizeKernel(const KernelRequest& request)
      : kernels_(request.kernels), portable_(request.node.definition->run) {}

  std::string_view name() const override { return "resize"; }
  KernelTraits traits() const override { return {.pitched_inputs = 1, .pitched_output = true}; }

  void plan(KernelContext& context) const override {
    auto& plan = context.state<ResizePlan>();
    const resize::Resampling resampling(context);
    plan.x_axis = find_x_axis(context.input(0), resampling.axes());
    if (plan.x_axis) {
      const size_t x = *plan.x_axis;
      const Sizes& shape = context.output().shape;
      if (!plan.rows.fill(resampling, x - 1, shape[x - 1], 1) ||
          !plan.columns.fill(resampling, x, shape[x], context.input(0).strides()[x])) {
        plan.x_axis.reset();
      }
    }
  }

  void run(KernelContext& context) const override {
    const auto& plan = context.state<ResizePlan>();
    if (!plan.x_axis) {
      run_densely(context, portable_);
      return;
    }
    const Job job{plan, {context.input(0), *plan.x_axis}, {context.output(), *plan.x_axis}};
    const int64_t length = job.output.width * job.output.channels;
    const int64_t slots = plan.rows.width;
    if (slots == 1) {
      context.pool.run_ranges(job.output.rows, length / 2,
                              [&](Range rows, int) { pick_rows(job, rows); });
      return;
    }
    const int64_t all_slots = slots * context.pool.size();
    const RowCache all{context.scratch<float>(checked_multiply(all_slots, length)),
                       context.scratch<int64_t>(all_slots), context.scratch<BlendTap>(all_slots)};
    context.pool.run_ranges(job.output.rows, length, [&](Range rows, int thread) {
      const int64_t first = thread * slots;
      blend_rows(job, rows, {all.rows + first * length, all.held + first, all.taps + first});
    });
  }

 private:
  struct Job {
    const ResizePlan& plan;
    Pictures input;
    Pictures output;
  };

  /// Input rows that have the output's width already. Each has the slot of its number's remainder,
  /// so the neighbours that one output row reads never displace each other.
  struct RowCache {
    float* rows;
    int64_t* held;
    BlendTap* taps;
  };

  void resize_row(const Job& job, int64_t source_row, float* target, int64_t stride) const {
    const TapTable& columns = job.plan.columns;
    kernels_.blend({.input = job.input.row(source_row),
                    .taps = columns.taps.data(),
                    .tap_count = columns.width,
                    .tap_step = columns.width,
                    .pixels = job.output.width,
                    .channels = job.output.channels,
                    .output = target,
                    .output_stride = stride});
  }

  void pick_rows(const Job& job, Range rows) const {
    const Pictures& output = job.output;
    int64_t previous = -1;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t source =
          row / output.height * job.input.height + job.plan.rows.taps[row % output.height].offset;
      if (std::exchange(previous, source) == source && output.channels < kernels_.lanes) {
        copy_rows(output.row(row - 1), output.row(row),
                  {output.width, output.pixel_stride, output.pixel_stride}, output.channels);
      } else {
        resize_row(job, source, output.row(row), output.pixel_stride);
      }
    }
  }

  void blend_rows(const Job& job, Range rows, const RowCache& cache) const {
    const Pictures& output = job.output;
    const int64_t slots = job.plan.rows.width;
    const int64_t length = output.width * output.channels;
    const bool is_dense = output.pixel_stride == output.channels;
    std::fill_n(cache.held, slots, -1);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t i = 0; i < slots; ++i) {
        const BlendTap& tap = job.plan.rows.taps[row % output.height * slots + i];
        const int64_t source = row / output.height * job.input.height + tap.offset;
        const int64_t slot = source % slots;
        if (std::exchange(cache.held[slot], source) != source) {
          resize_row(job, source, cache.rows + slot * length, output.channels);
        }
        cache.taps[i] = {slot * length, tap.weight};
      }
      kernels_.blend({.input = cache.rows,
                      .input_step = output.channels,
                      .taps = cache.taps,
                      .tap_count = slots,
                      .pixels = is_dense ? 1 : output.width,
                      .channels = is_dense ? length : output.channels,
                      .output = output.row(row),
                      .output_stride = output.pixel_stride});
    }
  }

  const Microkernels& kernels_;
  KernelFunction portable_;
};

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

void fill_pixels(const Pictures& pictures, float* first, int64_t count, float value) {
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
    const Pictures input(context.input(0), *plan.x_axis);
    const Pictures output(context.output(), *plan.x_axis);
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

std::unique_ptr<Kernel> make_resize(const KernelRequest& request) {
  const bool fits =
      request.node.op == "Resize" &&
      resize::Settings(request.node.attributes).mapping != resize::Mapping::kCropAndResize;
  return fits ? std::make_unique<ResizeKernel>(request) : nullptr;
}

std::unique_ptr<Kernel> make_pad(const KernelRequest& request) {
  return request.node.op == "Pad" ? std::make_unique<PadKernel>(request) : nullptr;
}

}  // namespace tiercel
