// Pools, which run as one pass for each spatial axis. A maximum passes over NaN, and padding never
// takes part in one.
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/axis_map.h"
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
    require(context.attributes.integers("kernel_shape").empty(),
            "a global pool has no kernel_shape");
    image.spatial = Dims(image.spatial.size(), 1);
  } else {
    const Dims kernel = Dims::from(context.attributes.get<Integers>("kernel_shape"));
    image.spatial = window_output(context.attributes, image.spatial, kernel, WindowKind::kForward);
  }
  for (size_t i = 0; i < context.output_count(); ++i) {
    context.output(i).shape = image.in_order(channels_last);
  }
}

double norm_order(const Attributes& attributes) {
  const float order = attributes.real("p", 2);
  require(order > 0 && std::isfinite(order), "expected a positive 'p', found {}", order);
  return order;
}

template <Extent kExtent>
void infer_lp_pool(ShapeContext& context) {
  context.require_float(0);
  norm_order(context.attributes);
  infer_pool<kExtent>(context);
}

WindowAxes pool_axes(const KernelContext& context) {
  const bool channels_last = context.attributes.flag(kChannelsLast);
  return resolve_axes(context.attributes,
                      ImageAxes<int64_t>::of(context.input(0).shape, channels_last).spatial,
                      ImageAxes<int64_t>::of(context.output().shape, channels_last).spatial,
                      context.attributes.integers("kernel_shape"));
}

enum class Reduction { kMaximum, kSum, kMean, kMeanWithPads };

/// The slices that one position of a window covers along one axis.
struct Cover {
  int64_t first;
  int64_t count;
  int64_t divisor;
};

/// Reduces `kWidth` neighbouring elements of each slice. The slices are `step` elements apart.
template <class T, bool kIsMax, int kWidth>
void reduce_lanes(const T* source, int64_t first, int64_t step, const Cover& cover, T* target) {
  std::array<T, kWidth> results;
  results.fill(kIsMax ? -std::numeric_limits<T>::infinity() : 0);
  for (int64_t tap = 0; tap < cover.count; ++tap) {
    const T* slice = source + first + tap * step;
#pragma GCC unroll 1  // Unrolled first, it would not become one vector operation.
    for (int i = 0; i < kWidth; ++i) {
      const T value = slice[i];
      const T result = results[i];
      results[i] = kIsMax ? (value > result ? value : result) : result + value;
    }
  }
  for (int i = 0; !kIsMax && cover.divisor != 1 && i < kWidth; ++i) {
    results[i] /= static_cast<T>(cover.divisor);
  }
  std::memcpy(target, results.data(), sizeof(results));
}

template <class T, bool kIsMax>
void reduce_slices(const T* source, const Cover& cover, int64_t dilation, std::span<T> target) {
  constexpr int kLanes = 16 / sizeof(T);
  const int64_t inner = std::ssize(target);
  const int64_t first = cover.first * inner;
  int64_t i = 0;
  for (; i + kLanes <= inner; i += kLanes) {
    reduce_lanes<T, kIsMax, kLanes>(source, first + i, dilation * inner, cover, &target[i]);
  }
  for (; i < inner; ++i) {
    reduce_lanes<T, kIsMax, 1>(source, first + i, dilation * inner, cover, &target[i]);
  }
}

template <class T, bool kIsMax>
void pool_along(KernelContext& context, const AxisPass& pass, const WindowAxis& axis,
                Reduction reduction) {
  auto* covers = context.scratch<Cover>(axis.output);
  for (int64_t position = 0; position < axis.output; ++position) {
    const Range taps = axis.taps_inside(position);
    const int64_t averaged = axis.averaged_taps(position, reduction == Reduction::kMeanWithPads);
    covers[position] = {axis.locate(position, taps.begin), taps.size(),
                        reduction >= Reduction::kMean ? averaged : 1};
  }
  const int64_t inner = pass.source_shape.inner;
  const int64_t cost = std::min(axis.kernel, axis.input + 1) * inner;
  context.pool.run_ranges(pass.source_shape.outer * axis.output, cost, [&](Range range, int) {
    const T* source =
        static_cast<const T*>(pass.source) + range.begin / axis.output * axis.input * inner;
    int64_t position = range.begin % axis.output;
    for (int64_t slice = range.begin; slice < range.end; ++slice) {
      reduce_slices<T, kIsMax>(source, covers[position], axis.dilation,
                               std::span(static_cast<T*>(pass.target) + slice * inner, inner));
      if (++position == axis.output) {
        position = 0;
        source += axis.input * inner;
      }
    }
  });
}

template <class T, bool kIsMax>
void pool(KernelContext& context, const T* input, T* output, Reduction reduction) {
  const WindowAxes axes = pool_axes(context);
  const Sizes& shape = context.input(0).shape;
  const Sizes spatial =
      ImageAxes<int64_t>::of(all_axes(shape.size()), context.attributes.flag(kChannelsLast))
          .spatial;
  const Operand source{dtype_of<T>(), shape, const_cast<T*>(input)};
  for_each_axis_pass(context, spatial, source, output, [&](const AxisPass& pass) {
    pool_along<T, kIsMax>(context, pass, axes[pass.axis - spatial[0]], reduction);
  });
}

/// Where the first maximum of a window is, among the elements of one channel.
class MaximumFinder {
 public:
  MaximumFinder(const WindowAxes& axes, const Sizes& strides, bool column_major)
      : axes_(axes), strides_(strides), index_strides_(axes.size()) {
    for (size_t i = 0; i < axes.size(); ++i) {
      const size_t axis = column_major ? i : axes.size() - 1 - i;
      index_strides_[axis] = plane_size_;
      plane_size_ *= axes[axis].input;
    }
  }

  struct Best {
    double value = -std::numeric_limits<double>::infinity();
    int64_t index = -1;
  };

  int64_t plane_size() const { return plane_size_; }

  /// Goes through the window at `position` along axis `level` and those after it.
  void search(const double* input, const Sizes& position, Best& best, size_t level = 0,
              int64_t index = 0) const {
    const WindowAxis& axis = axes_[level];
    const Range taps = axis.taps_inside(position[level]);
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const int64_t at = axis.locate(position[level], tap);
      const double* element = input + at * strides_[level];
      if (level + 1 < axes_.size()) {
        search(element, position, best, level + 1, index + at * index_strides_[level]);
      } else if (*element > best.value || best.index < 0) {
        best = {std::max(best.value, *element), index + at * index_strides_[level]};
      }
    }
  }

 private:
  const WindowAxes& axes_;
  const Sizes& strides_;
  Sizes index_strides_;
  int64_t plane_size_ = 1;
};

void max_pool_with_indices(KernelContext& context) {
  const bool channels_last = context.attributes.flag(kChannelsLast);
  const auto in = ImageAxes<int64_t>::of(context.input(0).strides(), channels_last);
  const auto out = ImageAxes<int64_t>::of(context.output().strides(), channels_last);
  const auto shape = ImageAxes<int64_t>::of(context.output().shape, channels_last);
  const WindowAxes axes = pool_axes(context);
  const MaximumFinder finder(axes, in.spatial, context.attributes.flag("storage_order"));
  const int64_t pixels = element_count(shape.spatial);
  const auto* input = context.read<double>(0);
  auto* output = context.stage<double>();
  auto* indices = context.output(1).as<int64_t>();
  context.pool.run(shape.batch * shape.channels, [&](int64_t plane, int) {
    const int64_t item = plane / shape.channels;
    const int64_t channel = plane % shape.channels;
    Sizes position(axes.size());
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      MaximumFinder::Best best;
      if (finder.plane_size() > 0) {  // Axes before an empty one may have any length.
        finder.search(input + item * in.batch + channel * in.channels, position, best);
      }
      const int64_t at = item * out.batch + channel * out.channels + pixel * out.spatial.back();
      output[at] = best.value;
      indices[at] = plane * finder.plane_size() + std::max<int64_t>(best.index, 0);
      for (size_t i = axes.size(); i-- > 0 && ++position[i] == axes[i].output;) {
        position[i] = 0;
      }
    }
  });
  context.commit(output);
}

void run_max_pool(KernelContext& context) {
  if (context.outputs.size() > 1) {
    max_pool_with_indices(context);
    return;
  }
  const DType dtype = context.output().dtype;
  with_float_type(bit_width(dtype) <= 16 ? DType::kFloat32 : dtype, [&]<class T>(T) {
    T* output = context.stage<T>();
    pool<T, true>(context, context.read<T>(0), output, Reduction::kMaximum);
    context.commit(output);
  });
}

void run_average_pool(KernelContext& context) {
  const bool counts_pads = context.attributes.flag("count_include_pad");
  auto* output = context.stage<double>();
  pool<double, false>(context, context.read<double>(0), output,
                      counts_pads ? Reduction::kMeanWithPads : Reduction::kMean);
  context.commit(output);
}

/// target = |source| ^ exponent.
void raise(ThreadPool& pool, const double* source, double exponent, std::span<double> target) {
  pool.run_ranges(std::ssize(target), 4, [&](Range range, int) {
    const auto apply = [&](const auto& function) {
      std::transform(source + range.begin, source + range.end, &target[range.begin], function);
    };
    if (exponent == 1) {
      apply([](double x) { return std::fabs(x); });
    } else if (exponent == 2) {
      apply([](double x) { return x * x; });
    } else if (exponent == 0.5) {
      apply([](double x) { return std::sqrt(std::fabs(x)); });
    } else {
      apply([&](double x) { return std::pow(std::fabs(x), exponent); });
    }
  });
}

void run_lp_pool(KernelContext& context) {
  const double order = norm_order(context.attributes);
  const int64_t size = context.input(0).size();
  auto* powers = context.scratch<double>(size);
  auto* output = context.stage<double>();
  if (size > 0) {
    raise(context.pool, context.read<double>(0), order, std::span(powers, size));
  }
  pool<double, false>(context, powers, output, Reduction::kSum);
  raise(context.pool, output, 1 / order, std::span(output, context.output().size()));
  context.commit(output);
}

constexpr auto kOps = std::to_array<OpDef>({
    {"AveragePool", {1, 1}, infer_pool<Extent::kWindow>, run_average_pool, kAnyRank},
    {"GlobalAveragePool", {1, 1}, infer_pool<Extent::kGlobal>, run_average_pool, kAnyRank},
    {"GlobalLpPool", {1, 1}, infer_lp_pool<Extent::kGlobal>, run_lp_pool, kAnyRank},
    {"GlobalMaxPool", {1, 1}, infer_pool<Extent::kGlobal>, run_max_pool, kAnyRank},
    {"LpPool", {1, 1}, infer_lp_pool<Extent::kWindow>, run_lp_pool, kAnyRank},
    {"MaxPool", {1, 1, 2}, infer_pool<Extent::kWindow>, run_max_pool, kAnyRank},
});

}  // namespace

std::span<const OpDef> pool_ops() { return kOps; }

}  // namespace tiercel
