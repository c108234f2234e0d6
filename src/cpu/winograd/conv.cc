// Convolution by Winograd's method. Tiles of the picture become coefficients, each coefficient
// takes one matrix product over the channels, and the products become tiles of the output.
// The transforms down go along whole rows of pixels, so memory is read and written in streams.
#include <algorithm>
#include <string>

#include "cpu/winograd/plan.h"

namespace tiercel {
namespace {

/// What all blocks of a run share.
struct Job {
  const Microkernels& kernels;
  const WinogradMethod& method;
  const WinogradPlan& plan;
  const float* weights;
  const float* image;
  int64_t pixel_stride;
  FusedOutput output;
};

/// Neighbouring tiles in one row of them.
struct Strip {
  int64_t line;
  int64_t first_tile;  ///< In the line.
  Range tiles;         ///< In the block.
  /// Within a plane.
  int64_t input_offset;
  int64_t output_offset;
};

class Block {
 public:
  /// A thread on its own finishes one row of coefficients before it starts the next.
  static int64_t rows_at_once(const Job& job) {
    return job.plan.shares_blocks ? job.method.y.size() : 1;
  }

  static int64_t scratch_size(const Job& job) {
    return job.method.y.size() * job.plan.planes_stride +
           rows_at_once(job) * job.method.x.size() *
               (job.plan.inputs.stride + job.plan.products.stride);
  }

  Block(const Job& job, int64_t index, float* scratch)
      : job_(job),
        plan_(job.plan),
        y_(job.method.y),
        x_(job.method.x),
        tiles_(plan_.block(index)),
        first_line_(tiles_.begin / plan_.x.tiles),
        strips_(ceil_div(tiles_.end, plan_.x.tiles) - first_line_),
        planes_(scratch),
        inputs_(planes_ + y_.size() * plan_.planes_stride),
        products_(inputs_ + rows_at_once(job) * x_.size() * plan_.inputs.stride) {}

  void run_alone() const {
    for (int64_t i = 0; i < strips_; ++i) {
      spread_down(strip(i));
    }
    for (int64_t row = 0; row < y_.size(); ++row) {
      for (int64_t i = 0; i < strips_; ++i) {
        spread_across(strip(i), row, 0);
      }
      for (int64_t column = 0; column < x_.size(); ++column) {
        multiply(row * x_.size() + column, column);
      }
      for (int64_t i = 0; i < strips_; ++i) {
        gather_across(strip(i), row, 0);
      }
    }
    for (int64_t i = 0; i < strips_; ++i) {
      gather_down(strip(i));
    }
  }

  void run_shared(ThreadPool& pool) const {
    pool.run(strips_, [&](int64_t i, int) {
      spread_down(strip(i));
      for (int64_t row = 0; row < y_.size(); ++row) {
        spread_across(strip(i), row, row * x_.size());
      }
    });
    pool.run(job_.method.coefficients(), [&](int64_t i, int) { multiply(i, i); });
    pool.run(strips_, [&](int64_t i, int) {
      for (int64_t row = 0; row < y_.size(); ++row) {
        gather_across(strip(i), row, row * x_.size());
      }
      gather_down(strip(i));
    });
  }

 private:
  /// The pixels that a strip's tiles start at.
  struct Place {
    int64_t image;
    PixelLine rows;
    PixelLine columns;
  };

  Strip strip(int64_t index) const {
    const int64_t line = first_line_ + index;
    const int64_t start = line * plan_.x.tiles;
    const Range tiles{std::max(start, tiles_.begin) - tiles_.begin,
                      std::min(start + plan_.x.tiles, tiles_.end) - tiles_.begin};
    const int64_t inputs = tiles.begin * plan_.x.input_step + index * x_.overlap();
    const int64_t outputs = tiles.begin * plan_.x.output_step;
    return {line, tiles_.begin + tiles.begin - start, tiles,
            inputs * plan_.in_channels + index * kFloatsPerLine,
            outputs * plan_.out_channels + index * kFloatsPerLine};
  }

  Place locate(const Strip& strip, PixelLine (TiledAxis::*pixels)(int64_t, int64_t) const) const {
    const int64_t picture = strip.line / plan_.y.tiles;
    const int64_t phases = plan_.y.phases * plan_.x.phases;
    return {picture / phases,
            (plan_.y.*pixels)(picture % phases / plan_.x.phases, strip.line % plan_.y.tiles),
            (plan_.x.*pixels)(picture % plan_.x.phases, strip.first_tile)};
  }

  void spread_down(const Strip& strip) const {
    const auto [image, rows, columns] = locate(strip, &TiledAxis::inputs);
    const int64_t channels = plan_.in_channels;
    const int64_t width = strip.tiles.size() * plan_.x.input_step + x_.overlap();
    const Range inside = columns.inside(width);
    const int64_t step = columns.step * job_.pixel_stride;
    WinogradSpread spread{};
    spread.target_stride = plan_.planes_stride;
    spread.runs = step == channels ? WinogradRuns{1, inside.size() * channels, 0, 0}
                                   : WinogradRuns{inside.size(), channels, step, channels};
    for (int64_t cell_row = 0; cell_row < y_.input_cell; ++cell_row) {
      float* plane = planes_ + cell_row * plan_.input_plane + strip.input_offset;
      if (inside.size() > 0) {
        for (int64_t i = 0; i < y_.size(); ++i) {
          const int64_t row = i * y_.input_cell + cell_row;
          const int64_t pixel =
              (image * rows.length + rows.at(row)) * columns.length + columns.at(inside.begin);
          spread.sources[i] =
              rows.has(row) ? job_.image + pixel * job_.pixel_stride : plan_.zeros.data();
        }
        spread.target = plane + inside.begin * channels;
        y_.transform->spread(spread);
      }
      for (int64_t i = 0; i < y_.size(); ++i) {
        float* row = plane + i * plan_.planes_stride;
        std::fill(row, row + inside.begin * channels, 0.0F);
        std::fill(row + inside.end * channels, row + width * channels, 0.0F);
      }
    }
  }

  /// `slot` is where the row's first coefficient goes.
  void spread_across(const Strip& strip, int64_t row, int64_t slot) const {
    const CoefficientLayout& layout = plan_.inputs;
    const int64_t length = x_.input_cell * plan_.in_channels;
    WinogradSpread spread{
        .sources = {},
        .target = inputs_ + slot * layout.stride + strip.tiles.begin * layout.tile_stride,
        .target_stride = layout.stride,
        .runs = {strip.tiles.size(), length, x_.outputs() * length, layout.tile_stride}};
    for (int64_t cell_row = 0; cell_row < y_.input_cell; ++cell_row) {
      const float* plane = planes_ + row * plan_.planes_stride + cell_row * plan_.input_plane;
      for (int64_t i = 0; i < x_.size(); ++i) {
        spread.sources[i] = plane + strip.input_offset + i * length;
      }
      x_.transform->spread(spread);
      spread.target += length;
    }
  }

  void multiply(int64_t coefficient, int64_t slot) const {
    const WinogradMethod& method = job_.method;
    job_.kernels.winograd->multiply(
        {.input = inputs_ + slot * plan_.inputs.stride,
         .input_stride = plan_.inputs.tile_stride,
         .rows = tiles_.size(),
         .depth = method.depth,
         .weights = job_.weights + coefficient * method.depth * method.columns,
         .columns = method.columns,
         .output = products_ + slot * plan_.products.stride});
  }

  void gather_across(const Strip& strip, int64_t row, int64_t slot) const {
    const CoefficientLayout& layout = plan_.products;
    const int64_t length = x_.output_cell * plan_.out_channels;
    const float* source = products_ + slot * layout.stride + strip.tiles.begin * layout.tile_stride;
    float* target = planes_ + row * plan_.planes_stride + strip.output_offset;
    for (int64_t cell_row = 0; cell_row < y_.output_cell; ++cell_row) {
      x_.transform->gather(
          {.source = source + cell_row * length,
           .source_stride = layout.stride,
           .outputs = x_.outputs(),
           .target = target + cell_row * plan_.output_plane,
           .target_stride = length,
           .runs = {strip.tiles.size(), length, layout.tile_stride, x_.outputs() * length}});
    }
  }

  void gather_down(const Strip& strip) const {
    const auto [image, rows, columns] = locate(strip, &TiledAxis::outputs);
    const Range inside = columns.inside(strip.tiles.size() * plan_.x.output_step);
    const FusedOutput& output = job_.output;
    const int64_t channels = plan_.out_channels;
    const bool is_dense = columns.step == 1 && output.stride == channels &&
                          (output.addend == nullptr || output.addend_stride == channels);
    for (int64_t cell_row = 0; cell_row < y_.output_cell; ++cell_row) {
      const PixelLine lines{rows.at(cell_row), rows.step * y_.output_cell, rows.length};
      const Range kept = lines.inside(y_.outputs());
      if (kept.size() == 0 || inside.size() == 0) {
        continue;
      }
      const int64_t pixel =
          (image * lines.length + lines.at(kept.begin)) * columns.length + columns.at(inside.begin);
      const int64_t line_step = lines.step * columns.length;
      WinogradFinish finish{
          .gather = {.source = planes_ + cell_row * plan_.output_plane + strip.output_offset +
                               inside.begin * channels,
                     .source_stride = plan_.planes_stride,
                     .outputs = y_.outputs(),
                     .target = output.at(pixel),
                     .target_stride = line_step * output.stride,
                     .runs = is_dense ? WinogradRuns{1, inside.size() * channels, 0, 0}
                                      : WinogradRuns{inside.size(), channels, channels,
                                                     columns.step * output.stride}},
          .kept = kept,
          .epilogue = output.epilogue(pixel),
          .addend_row_stride = line_step * output.addend_stride};
      finish.epilogue.bias = plan_.bias.data();
      finish.epilogue.addend_stride *= columns.step;
      y_.transform->finish(finish);
      for (int64_t line = 0; line < kept.size(); ++line) {
        activate(pixel + line * line_step, inside.size(), columns.step);
      }
    }
  }

  void activate(int64_t first, int64_t count, int64_t step) const {
    const int64_t at_once = step == 1 ? count : 1;
    for (int64_t i = 0; i < count; i += at_once) {
      const int64_t pixel = first + i * step;
      job_.output.finish(job_.kernels, {pixel, pixel + at_once}, {0, plan_.out_channels});
    }
  }

  const Job& job_;
  const WinogradPlan& plan_;
  const WinogradAxis& y_;
  const WinogradAxis& x_;
  Range tiles_;
  int64_t first_line_;
  int64_t strips_;
  float* planes_;
  float* inputs_;
  float* products_;
};

std::string describe(const WinogradAxis& axis) {
  return fmt::format("{} points from {} to {} by {}", axis.size(), axis.input_cell,
                     axis.output_cell,
                     axis.kind == WindowKind::kForward ? axis.stride : -axis.stride);
}

class WinogradConv final : public ConvKernel {
 public:
  WinogradConv(const KernelRequest& request, const Filter& filter, const WinogradMethod& method)
      : ConvKernel(request),
        method_(method),
        name_(fmt::format("winograd{}x{}", method.y.output_step(), method.x.output_step())),
        weights_(store_weights(
            request, fmt::format("winograd of {} and {}", describe(method.y), describe(method.x)),
            method.weight_count(),
            [&](float* packed) { transform_filter(*kernels_.winograd, method, filter, packed); })) {
  }

  std::string_view name() const override { return name_; }

  void plan(KernelContext& context) const override {
    auto& plan = context.state<WinogradPlan>();
    plan.update(method_, window_of(context, method_.x.kind), kernels_.lanes, context.pool.size());
    const int64_t reach =
        (plan.strip_tiles * plan.x.input_step + method_.x.overlap()) * plan.x.input.step;
    plan.zeros.resize(std::min(reach, plan.x.input.length) *
                      context.input(kConvImage).row_stride());
    const int64_t pixels = plan.strip_tiles * plan.x.output_step;
    plan.bias.resize(pixels * plan.out_channels + kernels_.lanes);
    if (const float* bias = output_of(context).bias; bias != nullptr) {
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        std::copy_n(bias, plan.out_channels, &plan.bias[pixel * plan.out_channels]);
      }
    }
  }

  void run(KernelContext& context) const override {
    const auto& plan = context.state<WinogradPlan>();
    const Operand& image = context.input(kConvImage);
    const Job job{kernels_,           method_,           plan, weights_, image.as<float>(),
                  image.row_stride(), output_of(context)};
    const int64_t size = Block::scratch_size(job);
    auto* scratch = context.scratch<float>(size * (plan.shares_blocks ? 1 : context.pool.size()));
    if (plan.shares_blocks) {
      for (int64_t index = 0; index < plan.blocks; ++index) {
        Block(job, index, scratch).run_shared(context.pool);
      }
      return;
    }
    context.pool.run(plan.blocks, [&](int64_t index, int thread) {
      Block(job, index, scratch + thread * size).run_alone();
    });
  }

 private:
  WinogradMethod method_;
  std::string name_;
  const float* weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_winograd_conv(const KernelRequest& request) {
  const Filter filter(request);
  const std::optional<WinogradMethod> method = choose_winograd_method(request, filter);
  return method ? std::make_unique<WinogradConv>(request, filter, *method) : nullptr;
}

}  // namespace tiercel
