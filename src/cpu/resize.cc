// Resize: each input row is brought to the output's width, and such rows are then blended.
#include "cpu/copy.h"
#include "cpu/kernels.h"
#include "cpu/picture_rows.h"
#include "ops/resize_tables.h"

namespace tiercel {
namespace {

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
    PictureRows input;
    PictureRows output;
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
    const PictureRows& output = job.output;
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
    const PictureRows& output = job.output;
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

}  // namespace

std::unique_ptr<Kernel> make_resize(const KernelRequest& request) {
  const bool fits =
      request.node.op == "Resize" &&
      resize::Settings(request.node.attributes).mapping != resize::Mapping::kCropAndResize;
  return fits ? std::make_unique<ResizeKernel>(request) : nullptr;
}

}  // namespace tiercel
