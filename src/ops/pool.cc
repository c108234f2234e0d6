// Pools. A maximum passes over NaN, and padding never takes part in one.
#include <limits>

#include "ops/op_def.h"
#include "ops/window.h"

namespace tiercel {
namespace {

enum class Extent { kWindow, kGlobal };

template <Extent kExtent>
void infer_pool(ShapeContext& context) {
  if (context.output_count() > 1) {
    context.output(1).dtype = DType::kInt64;
  }
  if (!context.type(0).shape) {
    return;
  }
  context.require_rank_at_least(0, 3);
  const bool channels_last = context.attributes.flag(kChannelsLast);
  auto image = ImageAxes<Dim>::of(context.shape(0), channels_last);
  if (kExtent == Extent::kGlobal) {
    const Dims ones(image.spatial.size(), 1);
    require(context.attributes.integers("kernel_shape").empty(),
            "a global pool has no kernel_shape");
    image.spatial = window_output({}, ones, ones, WindowKind::kForward);
  } else {
    const Dims kernel = Dims::from(context.attributes.get<Integers>("kernel_shape"));
    image.spatial = window_output(context.attributes, image.spatial, kernel, WindowKind::kForward);
  }
  for (size_t i = 0; i < context.output_count(); ++i) {
    context.output(i).shape = image.in_order(channels_last);
  }
}

using Point = std::array<int64_t, 3>;

/// One output element of a pool, and the input elements that it covers.
struct Cell {
  const Window& window;
  const Sizes& input_strides;
  int64_t plane;  ///< The item of the batch and the channel, counted as in ONNX's layout.
  int64_t input_offset;
  int64_t output_offset;
  Point position;

  template <class Visit>
  void for_each_input(const Visit& visit) const {
    const auto& axes = window.axes;
    const std::array taps{axes[0].taps_inside(position[0]), axes[1].taps_inside(position[1]),
                          axes[2].taps_inside(position[2])};
    for (int64_t z = taps[0].begin; z < taps[0].end; ++z) {
      for (int64_t y = taps[1].begin; y < taps[1].end; ++y) {
        for (int64_t x = taps[2].begin; x < taps[2].end; ++x) {
          const Point at{axes[0].locate(position[0], z), axes[1].locate(position[1], y),
                         axes[2].locate(position[2], x)};
          visit(at, input_offset + at[0] * input_strides[0] + at[1] * input_strides[1] +
                        at[2] * input_strides[2]);
        }
      }
    }
  }
};

void for_each_cell(KernelContext& context, FunctionRef<void(const Cell&)> visit) {
  const Attributes& attributes = context.attributes;
  const Window window = resolve_window(attributes, context.input(0), context.output(),
                                       attributes.integers("kernel_shape"));
  const auto in = image_strides(attributes, context.input(0));
  const auto out = image_strides(attributes, context.output());
  const int64_t width = window.x().output;
  const int64_t height = window.y().output;
  context.pool.run(window.batch * window.in_channels, [&](int64_t plane, int) {
    const int64_t item = plane / window.in_channels;
    const int64_t channel = plane % window.in_channels;
    for (int64_t pixel = 0; pixel < window.axes[0].output * height * width; ++pixel) {
      visit({window,
             in.spatial,
             plane,
             item * in.batch + channel * in.channels,
             item * out.batch + channel * out.channels + pixel * out.spatial[2],
             {pixel / width / height, pixel / width % height, pixel % width}});
    }
  });
}

void run_max_pool(KernelContext& context) {
  const auto* input = context.read<double>(0);
  auto* output = context.stage<double>();
  auto* indices = context.outputs.size() > 1 ? context.output(1).as<int64_t>() : nullptr;
  const bool column_major = context.attributes.flag("storage_order");
  for_each_cell(context, [&](const Cell& cell) {
    double best = -std::numeric_limits<double>::infinity();
    std::optional<Point> where;
    cell.for_each_input([&](const Point& at, int64_t offset) {
      where = input[offset] > best || !where ? at : where;
      best = input[offset] > best ? input[offset] : best;
    });
    output[cell.output_offset] = best;
    if (indices != nullptr) {
      int64_t index = cell.plane;
      for (size_t i = 0; i < 3; ++i) {
        const size_t axis = column_major ? 2 - i : i;
        index = index * cell.window.axes[axis].input + where.value_or(Point{})[axis];
      }
      indices[cell.output_offset] = index;
    }
  });
  context.commit(output);
}

void run_average_pool(KernelContext& context) {
  const auto* input = context.read<double>(0);
  auto* output = context.stage<double>();
  const bool counts_pads = context.attributes.flag("count_include_pad");
  for_each_cell(context, [&](const Cell& cell) {
    double sum = 0;
    cell.for_each_input([&](const Point&, int64_t offset) { sum += input[offset]; });
    for (size_t i = 0; i < 3; ++i) {
      sum /= static_cast<double>(cell.window.axes[i].averaged_taps(cell.position[i], counts_pads));
    }
    output[cell.output_offset] = sum;
  });
  context.commit(output);
}

constexpr auto kOps = std::to_array<OpDef>({
    {"AveragePool", {1, 1}, infer_pool<Extent::kWindow>, run_average_pool, kAnyRank},
    {"GlobalAveragePool", {1, 1}, infer_pool<Extent::kGlobal>, run_average_pool, kAnyRank},
    {"GlobalMaxPool", {1, 1}, infer_pool<Extent::kGlobal>, run_max_pool, kAnyRank},
    {"MaxPool", {1, 1, 2}, infer_pool<Extent::kWindow>, run_max_pool, kAnyRank},
});

}  // namespace

std::span<const OpDef> pool_ops() { return kOps; }

}  // namespace tiercel
