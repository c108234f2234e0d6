// Conv and DeformConv in ONNX's layout. The picture's windows are the right matrix of the product,
// and only a cache-sized part of it exists at a time.
#include "cpu/column_conv.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "cpu/gemm.h"
#include "cpu/kernels.h"

namespace tiercel {
namespace {

// Rows of windows that are gathered at once. A panel of them is about the level 1 cache's size.
constexpr int64_t kBlockDepth = 144;

/// The runs of every tap over one panel of pixels, which all channels share.
class alignas(64) WindowGatherer {
 public:
  void plan(const ConvShape& shape, Range pixels) {
    runs_.clear();
    int64_t covered = 0;
    for (int64_t tap = 0; tap < shape.taps; ++tap) {
      for_each_tap_run(shape.axes, tap, pixels, [&](const TapRun& run) {
        runs_.push_back({tap, run.position - pixels.begin, run.element, run.count});
        covered += run.count;
      });
    }
    has_padding_ = covered < shape.taps * pixels.size();
  }

  void write(const ConvShape& shape, const float* image, const ColumnBlock& block,
             float* target) const {
    if (has_padding_) {
      std::fill_n(target, block.channels.size() * shape.taps * block.stride, 0.0F);
    }
    const int64_t stride = shape.axes.back().stride;
    const int64_t first = block.item * shape.groups * shape.inputs + block.channels.begin;
    for (const Run& run : runs_) {
      for (int64_t channel = 0; channel < block.channels.size(); ++channel) {
        copy_run(image + (first + channel) * shape.input_pixels + run.element, stride, run.count,
                 target + (channel * shape.taps + run.tap) * block.stride + run.column);
      }
    }
  }

 private:
  struct Run {
    int64_t tap;
    int64_t column;
    int64_t element;
    int64_t count;
  };

  static void copy_run(const float* source, int64_t stride, int64_t count, float* target) {
    constexpr int64_t kChunk = 8;
    if (stride == 1 && count >= kChunk) {
      // Runs are too short to be worth a call. The last chunk overlaps the one before it.
      for (int64_t i = 0; i < count; i += kChunk) {
        const int64_t at = std::min(i, count - kChunk);
        std::memcpy(target + at, source + at, kChunk * sizeof(float));
      }
      return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      target[i] = source[i * stride];
    }
  }

  std::vector<Run> runs_;
  bool has_padding_ = false;
};

class ColumnConv final : public Kernel {
 public:
  ColumnConv(const Microkernels& kernels, bool is_deformed)
      : kernels_(kernels), is_deformed_(is_deformed) {}

  std::string_view name() const override { return is_deformed_ ? "deformed" : "columns"; }

  void run(KernelContext& context) const override {
    const ConvShape shape(context, WindowKind::kForward);
    const Finisher finisher(kernels_, context, is_deformed_);
    const auto deformed =
        is_deformed_ ? std::make_optional<DeformedColumns<float>>(context) : std::nullopt;
    const std::span states = thread_states<ThreadState>(context);
    const int64_t panel_size = channels_at_once(shape) * shape.taps * kernels_.panel_width;
    auto* scratch = context.scratch<float>(checked_multiply(panel_size, context.pool.size()));
    const int64_t panels = ceil_div(shape.output_pixels, kernels_.panel_width);
    const int64_t blocks = shape.batch * shape.groups * panels;
    // Threads that share a panel each gather it, so they do that only if there are too few.
    const int64_t row_parts = std::min(ceil_div(2 * context.pool.size() - 1, blocks),
                                       ceil_div(shape.outputs, kBlockRows));
    const int64_t panel_tasks = shape.batch * shape.groups * row_parts;
    const int64_t cost = shape.inputs * shape.taps * shape.outputs / row_parts * 4;
    context.pool.run_ranges(panels * panel_tasks, cost + 64, [&](Range tasks, int thread) {
      ThreadState& state = states[thread];
      for (int64_t index = tasks.begin; index < tasks.end; ++index) {
        // A panel's tasks follow each other, so that they share the plan of its windows.
        const int64_t first = index / panel_tasks * kernels_.panel_width;
        const Task task{index % panel_tasks / row_parts,
                        split_evenly(shape.outputs, row_parts, index % row_parts),
                        {first, std::min(first + kernels_.panel_width, shape.output_pixels)},
                        scratch + thread * panel_size};
        if (!deformed && (index == tasks.begin || index % panel_tasks == 0)) {
          state.gatherer.plan(shape, task.pixels);
        }
        sum(context, shape, task, [&](const ColumnBlock& block) {
          deformed ? deformed->write(block, state.sampler, task.panel)
                   : state.gatherer.write(shape, context.input(0).as<float>(), block, task.panel);
        });
        const int64_t plane = task.product * shape.outputs;
        finisher.finish({plane + task.rows.begin, plane + task.rows.end}, task.pixels);
      }
    });
  }

 private:
  struct ThreadState {
    WindowGatherer gatherer;
    Sampler<float> sampler;
  };

  struct Task {
    int64_t product;  ///< Counts the groups of all items.
    Range rows;
    Range pixels;
    float* panel;
  };

  /// A deformed window's positions are worked out once for each block, so its blocks are deeper.
  int64_t channels_at_once(const ConvShape& shape) const {
    const int64_t wanted = is_deformed_ ? 256 : kBlockDepth / shape.taps;
    return std::max<int64_t>(std::min(wanted, shape.inputs), 1);
  }

  void sum(const KernelContext& context, const ConvShape& shape, const Task& task,
           FunctionRef<void(const ColumnBlock&)> gather) const {
    const int64_t group = task.product % shape.groups;
    const int64_t row_size = shape.inputs * shape.taps;
    const float* weights = context.input(kConvWeights).as<float>() +
                           (group * shape.outputs + task.rows.begin) * row_size;
    float* sums = context.output().as<float>() + task.pixels.begin +
                  (task.product * shape.outputs + task.rows.begin) * shape.output_pixels;
    const int64_t width = round_up(task.pixels.size(), kernels_.lanes);
    const int64_t step = channels_at_once(shape);
    if (width != task.pixels.size()) {
      std::fill_n(task.panel, step * shape.taps * width, 0.0F);
    }
    // Without input channels, one product of no depth writes the zeros.
    for (int64_t first = 0; first == 0 || first < shape.inputs; first += step) {
      const int64_t count = std::min(step, shape.inputs - first);
      const int64_t channel = group * shape.inputs + first;
      if (count > 0) {
        gather({task.product / shape.groups, {channel, channel + count}, task.pixels, width});
      }
      multiply(kernels_, {.rows = {weights + first * shape.taps, task.rows.size(), row_size},
                          .depth = count * shape.taps,
                          .weights = task.panel,
                          .columns = task.pixels.size(),
                          .output = {.data = sums,
                                     .stride = shape.output_pixels,
                                     .addend = first > 0 ? sums : nullptr,
                                     .addend_stride = shape.output_pixels}});
    }
  }

  const Microkernels& kernels_;
  bool is_deformed_;
};

}  // namespace

std::unique_ptr<Kernel> make_column_conv(const KernelRequest& request) {
  const std::string_view op = request.node.op;
  return op == "Conv" || op == "DeformConv"
             ? std::make_unique<ColumnConv>(request.kernels, op == "DeformConv")
             : nullptr;
}

}  // namespace tiercel
