// GridSample. A grid's coordinates run from -1 to 1 over the picture, and are listed from its last
// axis to its first.
#include "ops/vision/grid_sample.h"

#include <cmath>

#include "ops/complex_parts.h"
#include "ops/op_def.h"
#include "ops/vision/sampler.h"

namespace tiercel {
namespace {

using namespace grid_sample;

constexpr int64_t kPixelsAtOnce = 512;

void infer_grid_sample(ShapeContext& context) {
  const Settings settings(context.attributes);
  require(context.dtype(0) != DType::kString || settings.mode == Mode::kNearest,
          "expected the mode 'nearest' for strings");
  context.require_float(1);
  context.require_rank_at_least(0, 3);
  const Dims& image = context.shape(0);
  const Dims& grid = context.shape(1);
  const int64_t rank = std::ssize(image) - 2;
  require(
      grid.size() == image.size() && may_equal(grid[0], image[0]) && may_equal(grid.back(), rank),
      "expected a grid of {} axes, shaped [{}, ..., {}], found {}", image.size(), image[0], rank,
      grid);
  Dims shape{image[0], image[1]};
  shape.append(grid.slice(1, grid.size() - 1));
  context.output().shape = shape;
}

/// One spatial axis of a picture that is not empty.
template <class T>
struct SampledAxis {
  const Settings& settings;
  int64_t length;
  int64_t stride;

  T low() const { return settings.aligns_corners ? 0 : -0.5; }
  T high() const { return static_cast<T>(length - 1) - low(); }

  T to_pixels(T coordinate) const {
    const auto size = static_cast<T>(length);
    return settings.aligns_corners ? (coordinate + 1) / 2 * (size - 1)
                                   : ((coordinate + 1) * size - 1) / 2;
  }

  /// The position in pixels, which is near the picture whatever the coordinate.
  T locate(T coordinate) const {
    const auto size = static_cast<T>(length);
    T x = to_pixels(coordinate);
    x = settings.mode == Mode::kNearest ? std::rint(x) : x;
    if (x >= low() && x <= high()) [[likely]] {
      return x;
    }
    if (settings.padding == Padding::kZeros) {
      return x > -3 && x < size + 2 ? x : -3;
    }
    if (settings.padding == Padding::kBorder) {
      // As in PyTorch, a cubic that is less than a pixel outside still reaches the second pixel.
      return x > -1 ? std::min(x, size) : -1;
    }
    // The remainder is NaN for an infinite position, and for a picture without width.
    const T reflected = std::fabs(std::remainder(x - low(), 2 * (high() - low()))) + low();
    return std::isnan(reflected) ? 0 : reflected;
  }

  /// The pixel that stands for `index`, or -1 for a zero.
  int64_t pixel(int64_t index) const {
    if (index >= 0 && index < length) [[likely]] {
      return index;
    }
    if (settings.padding == Padding::kZeros) {
      return -1;
    }
    if (settings.padding == Padding::kBorder || length == 1) {
      return index < 0 ? 0 : length - 1;
    }
    const int64_t period = 2 * (settings.aligns_corners ? length - 1 : length);
    const int64_t phase = index - floor_div(index, period) * period;
    return phase < length ? phase : period - phase - (settings.aligns_corners ? 0 : 1);
  }

  void spread(T coordinate, Sampler<T>& sampler) const {
    const T x = locate(coordinate);
    const auto left = static_cast<int64_t>(std::floor(x));
    const T fraction = x - static_cast<T>(left);
    std::array<SampleTap<T>, 4> taps;
    size_t count = 0;
    const auto add = [&](int64_t index, T weight) {
      if (const int64_t found = pixel(index); found >= 0) {
        merge_tap(taps.data(), count, {found * stride, weight});
      }
    };
    if (settings.mode == Mode::kLinear) {
      add(left, 1 - fraction);
      add(left + 1, fraction);
    } else {
      // Keys' cubic with a = -0.75, for distances up to 1 and from 1 to 2.
      const auto near = [](T d) { return (T{1.25} * d - T{2.25}) * d * d + 1; };
      const auto far = [](T d) { return T{-0.75} * (d - 1) * (d - 2) * (d - 2); };
      add(left - 1, far(1 + fraction));
      add(left, near(fraction));
      add(left + 1, near(1 - fraction));
      add(left + 2, far(2 - fraction));
    }
    sampler.spread({taps.data(), count});
  }
};

struct Geometry {
  explicit Geometry(const KernelContext& context)
      : settings(context.attributes),
        shape(context.input(0).shape),
        strides(dense_strides(shape)),
        rank(std::ssize(shape) - 2),
        channels(shape[1]),
        plane(element_count(shape.slice(2, shape.size()))),
        pixels(context.output().size() / shape[0] / channels) {}

  /// The axis of a pixel's coordinate `index`, in a picture whose elements have `parts`.
  template <class T>
  SampledAxis<T> axis(int64_t index, int64_t parts = 1) const {
    return {settings, shape[rank + 1 - index], strides[rank + 1 - index] * parts};
  }

  /// Calls `visit` with an item of the batch, some of its pixels, and the thread.
  void for_each_block(ThreadPool& pool, FunctionRef<void(int64_t, Range, int)> visit) const {
    const int64_t blocks = ceil_div(pixels, kPixelsAtOnce);
    pool.run(shape[0] * blocks, [&](int64_t task, int thread) {
      visit(task / blocks, split_evenly(pixels, blocks, task % blocks), thread);
    });
  }

  Settings settings;
  Sizes shape;
  Sizes strides;
  int64_t rank;
  int64_t channels;
  int64_t plane;
  int64_t pixels;
};

/// Adds `count` pixels of a grid, or as many as fit.
template <class T>
void add_samples(const Geometry& geometry, int64_t parts, const T* grid, int64_t count,
                 Sampler<T>& sampler) {
  const bool is_bilinear =
      geometry.settings.mode == Mode::kLinear && geometry.rank == 2 && parts == 1;
  const SampledAxis<T> x = geometry.axis<T>(0);
  const SampledAxis<T> y = geometry.axis<T>(1);
  for (int64_t i = 0; i < count && !sampler.is_full(); ++i, grid += geometry.rank) {
    if (is_bilinear && sampler.add_inner_sample(y.to_pixels(grid[1]), x.to_pixels(grid[0]),
                                                {y.length, x.length})) {
      continue;
    }
    sampler.add_sample();
    for (int64_t index = geometry.rank; index-- > 0;) {
      geometry.axis<T>(index, parts).spread(grid[index], sampler);
    }
  }
}

template <class T>
void interpolate(KernelContext& context, const Geometry& geometry) {
  const Parts parts(context.input(0).dtype);
  const T* image = parts.read<T>(context);
  const T* grid = context.read<T>(1);
  T* output = parts.stage<T>(context);
  const std::span samplers = thread_states<Sampler<T>>(context);
  const int64_t source_step = geometry.plane * parts.count;
  const int64_t target_step = geometry.pixels * parts.count;
  geometry.for_each_block(context.pool, [&](int64_t item, Range range, int thread) {
    Sampler<T>& sampler = samplers[thread];
    for (int64_t first = range.begin; first < range.end; first += sampler.sample_count()) {
      sampler.clear();
      add_samples(geometry, parts.count, grid + (item * geometry.pixels + first) * geometry.rank,
                  range.end - first, sampler);
      for (int64_t part = 0; part < parts.count; ++part) {
        sampler.sum({geometry.channels, image + item * geometry.channels * source_step + part,
                     source_step,
                     output + item * geometry.channels * target_step + first * parts.count + part,
                     target_step, parts.count});
      }
    }
  });
  context.commit(output);
}

/// The element that a pixel of the grid picks from each channel, or -1 for a zero.
template <class T>
int64_t nearest_element(const Geometry& geometry, const T* coordinates) {
  int64_t offset = 0;
  for (int64_t index = 0; index < geometry.rank; ++index) {
    const SampledAxis<T> axis = geometry.axis<T>(index);
    const int64_t pixel = axis.pixel(static_cast<int64_t>(axis.locate(coordinates[index])));
    if (pixel < 0) {
      return -1;
    }
    offset += pixel * axis.stride;
  }
  return offset;
}

void pick_nearest(KernelContext& context, const Geometry& geometry) {
  const Operand& image = context.input(0);
  const Operand& grid = context.input(1);
  const auto* narrow = grid.dtype == DType::kFloat64 ? nullptr : context.read<float>(1);
  geometry.for_each_block(context.pool, [&](int64_t item, Range range, int) {
    std::array<int64_t, kPixelsAtOnce> offsets;
    for (int64_t i = 0; i < range.size(); ++i) {
      const int64_t at = (item * geometry.pixels + range.begin + i) * geometry.rank;
      offsets[i] = narrow != nullptr ? nearest_element(geometry, narrow + at)
                                     : nearest_element(geometry, grid.as<double>() + at);
    }
    with_word_type(element_size(image.dtype), [&]<class Word>(Word zero) {
      for (int64_t channel = 0; channel < geometry.channels; ++channel) {
        const int64_t plane = item * geometry.channels + channel;
        const Word* source = image.as<Word>() + plane * geometry.plane;
        Word* target = context.output().as<Word>() + plane * geometry.pixels + range.begin;
        for (int64_t i = 0; i < range.size(); ++i) {
          target[i] = offsets[i] < 0 ? zero : source[offsets[i]];
        }
      }
    });
  });
}

void run_grid_sample(KernelContext& context) {
  const Geometry geometry(context);
  if (geometry.plane == 0) {
    std::fill_n(context.output().at(0), context.output().byte_size(), std::byte{0});
  } else if (geometry.settings.mode == Mode::kNearest) {
    pick_nearest(context, geometry);
  } else {
    with_float_type(Parts(context.input(0).dtype).dtype,
                    [&]<class T>(T) { interpolate<T>(context, geometry); });
  }
}

constexpr std::array kOps{
    OpDef{"GridSample", {2, 2}, infer_grid_sample, run_grid_sample, kAnyElements}};

}  // namespace

std::span<const OpDef> grid_sample_ops() { return kOps; }

}  // namespace tiercel
