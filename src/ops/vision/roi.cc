// RoiAlign and MaxRoiPool, which pool each region of a picture into a fixed grid of bins. Positions
// are worked out in the picture's own precision, since they are rounded to whole pixels.
#include <cmath>
#include <limits>

#include "ops/op_def.h"
#include "ops/vision/sampler.h"

namespace tiercel {
namespace {

enum Input : size_t { kImage, kRegions, kItems };

// A bin's taps are held all at once, and grow with the square of this.
constexpr int64_t kLargestSamplingRatio = 1024;

void infer_regions(ShapeContext& context, int64_t region_size, const Sizes& bins) {
  context.require_float(kImage);
  context.require_like_first(kRegions);
  const Dims& image = context.shape(kImage);
  const Dims& regions = context.shape(kRegions);
  require(image.size() == 4, "expected an input of 4 axes, found {}", image);
  require(regions.size() == 2 && may_equal(regions[1], region_size),
          "expected regions of shape [count, {}], found {}", region_size, regions);
  require(bins.size() == 2 && bins[0] > 0 && bins[1] > 0,
          "expected a positive height and width to pool to, found {}", bins);
  context.output().shape = Dims{regions[0], image[1], bins[0], bins[1]};
}

template <class Index>
void require_item(Index item, int64_t batch) {
  require(item >= 0 && item < static_cast<Index>(batch),
          "expected a region's batch index from 0 to {}, found {}", batch - 1, item);
}

struct AlignSettings {
  explicit AlignSettings(const Attributes& attributes)
      : is_max(attributes.choice("mode", {"avg", "max"}) == 1),
        is_shifted(attributes.choice("coordinate_transformation_mode",
                                     {"half_pixel", "output_half_pixel"}) == 0),
        ratio(attributes.integer("sampling_ratio", 0)),
        scale(attributes.real("spatial_scale", 1)) {
    require(ratio <= kLargestSamplingRatio, "expected a sampling_ratio of at most {}, found {}",
            kLargestSamplingRatio, ratio);
  }

  bool is_max;
  bool is_shifted;
  /// If it is not positive, a bin has as many samples along an axis as it covers pixels.
  int64_t ratio;
  float scale;
};

void infer_roi_align(ShapeContext& context) {
  const Attributes& attributes = context.attributes;
  const AlignSettings settings(attributes);
  infer_regions(context, 4,
                {attributes.integer("output_height", 1), attributes.integer("output_width", 1)});
  context.require_index_type(kItems);
  context.require_shape(kItems, {context.shape(kRegions)[0]});
}

struct PooledAxis {
  int64_t length;
  int64_t stride;
  int64_t bins;
};

/// Axis 2 or 3. An empty picture has no pixels along either, however long its shape makes one.
PooledAxis pooled_axis(const KernelContext& context, size_t axis) {
  const Operand& image = context.input(kImage);
  return {image.size() > 0 ? image.shape[axis] : 0, axis == 2 ? image.shape[3] : 1,
          context.output().shape[axis]};
}

/// The taps of a region's bins along one axis.
template <class T>
class BinTaps {
 public:
  void make(const AlignSettings& settings, const PooledAxis& axis, T from, T to) {
    const T shift = settings.is_shifted ? 0.5 : 0;
    const T begin = from * settings.scale - shift;
    const T extent = to * settings.scale - shift - begin;
    const T bin_size = (settings.is_shifted ? extent : std::max<T>(extent, 1)) / axis.bins;
    const T samples = settings.ratio > 0 ? settings.ratio : std::ceil(bin_size);
    // Only samples near the picture are visited, so a huge region costs no more than the picture.
    // Those that adapt to the bin are more than half a pixel apart.
    const int64_t most = settings.ratio > 0 ? settings.ratio : 2 * axis.length + 8;
    taps_.clear();
    ends_.assign(1, 0);
    for (int64_t bin = 0; bin < axis.bins; ++bin) {
      const T start = begin + static_cast<T>(bin) * bin_size;
      const T before = settings.ratio > 0 ? 0 : std::floor((-2 - start) / bin_size * samples);
      const T skipped = before > 0 ? before : 0;
      bool any_outside = skipped > 0 || samples > static_cast<T>(most);
      for (int64_t i = 0; i < most && skipped + static_cast<T>(i) < samples; ++i) {
        const T x = start + (skipped + static_cast<T>(i) + T{0.5}) * bin_size / samples;
        if (x >= -1 && x <= static_cast<T>(axis.length) && axis.length > 0) {
          add_sample(settings, axis, x, settings.is_max ? 1 : 1 / samples);
        } else {
          any_outside = true;
        }
      }
      if (any_outside && settings.is_max && axis.length > 0) {
        taps_.push_back({0, 0});
      }
      ends_.push_back(taps_.size());
    }
  }

  std::span<const SampleTap<T>> of(int64_t bin) const {
    return {taps_.data() + ends_[bin], ends_[bin + 1] - ends_[bin]};
  }

 private:
  void add_sample(const AlignSettings& settings, const PooledAxis& axis, T x, T weight) {
    x = std::max<T>(x, 0);
    const int64_t left = std::min(static_cast<int64_t>(x), axis.length - 1);
    const int64_t right = std::min(left + 1, axis.length - 1);
    const T fraction = left == right ? 0 : x - static_cast<T>(left);
    for (const SampleTap<T> tap : {SampleTap<T>{left * axis.stride, (1 - fraction) * weight},
                                   SampleTap<T>{right * axis.stride, fraction * weight}}) {
      size_t count = taps_.size() - ends_.back();
      taps_.push_back(tap);
      if (!settings.is_max) {
        merge_tap(taps_.data() + ends_.back(), count, tap);
        taps_.resize(ends_.back() + count);
      }
    }
  }

  std::vector<SampleTap<T>> taps_;
  std::vector<size_t> ends_;
};

template <class T>
struct AlignState {
  Sampler<T> sampler;
  BinTaps<T> rows;
  BinTaps<T> columns;
};

// In ONNX's test case, "max" is the largest weighted pixel and not the largest sample.
template <class T>
void align_regions(KernelContext& context) {
  const AlignSettings settings(context.attributes);
  const Sizes& shape = context.input(kImage).shape;
  const Sizes& pooled = context.output().shape;
  const PooledAxis y = pooled_axis(context, 2);
  const PooledAxis x = pooled_axis(context, 3);
  const int64_t channels = shape[1];
  const int64_t plane = y.length * x.length;
  const int64_t bins = y.bins * x.bins;
  const T* image = context.read<T>(kImage);
  const T* regions = context.read<T>(kRegions);
  const auto* items = context.read<int64_t>(kItems);
  T* output = context.stage<T>();
  // A maximum keeps both taps of every sample. Those that adapt to a bin cover the picture once.
  const int64_t samples =
      checked_multiply(y.bins + x.bins, settings.ratio > 0 ? settings.ratio : 8);
  MemoryBudget::require_room(
      checked_multiply(samples, 2 * sizeof(SampleTap<T>) * context.pool.size()));
  const std::span states = thread_states<AlignState<T>>(context);
  context.pool.run(pooled[0], [&](int64_t region, int thread) {
    require_item(items[region], shape[0]);
    auto& [sampler, rows, columns] = states[thread];
    const T* corners = regions + 4 * region;
    columns.make(settings, x, corners[0], corners[2]);
    rows.make(settings, y, corners[1], corners[3]);
    for (int64_t bin = 0; bin < bins;) {
      const SampledChannels<T> sampled{channels, image + items[region] * channels * plane, plane,
                                       output + region * channels * bins + bin, bins};
      for (sampler.clear(); bin < bins && !sampler.is_full(); ++bin) {
        sampler.add_sample();
        sampler.spread(rows.of(bin / x.bins));
        sampler.spread(columns.of(bin % x.bins));
      }
      settings.is_max ? sampler.maximum(sampled) : sampler.sum(sampled);
    }
  });
  context.commit(output);
}

void run_roi_align(KernelContext& context) {
  with_float_type(context.output().dtype, [&]<class T>(T) { align_regions<T>(context); });
}

void infer_max_roi_pool(ShapeContext& context) {
  infer_regions(context, 5, Sizes::from(context.attributes.get<Integers>("pooled_shape")));
}

/// The pixels of each bin along one axis, for a region that includes both `from` and `to`.
template <class T>
void find_bins(const PooledAxis& axis, T from, T to, Range* bins) {
  const T begin = std::round(from);
  const T bin_size = std::max<T>(std::round(to) - begin + 1, 1) / static_cast<T>(axis.bins);
  const auto pixel = [&](T x) {
    return x > 0 ? std::min(static_cast<int64_t>(std::min<T>(x, 0x1p62)), axis.length) : 0;
  };
  for (int64_t bin = 0; bin < axis.bins; ++bin) {
    bins[bin] = {pixel(begin + std::floor(static_cast<T>(bin) * bin_size)),
                 pixel(begin + std::ceil(static_cast<T>(bin + 1) * bin_size))};
  }
}

/// 0 for a bin without pixels.
template <class T>
T largest_in(const T* plane, int64_t width, Range rows, Range columns) {
  T best = rows.size() > 0 && columns.size() > 0 ? -std::numeric_limits<T>::infinity() : 0;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      best = std::max(best, plane[row * width + column]);
    }
  }
  return best;
}

template <class T>
void pool_regions(KernelContext& context) {
  const Sizes& shape = context.input(kImage).shape;
  const Sizes& pooled = context.output().shape;
  const PooledAxis y = pooled_axis(context, 2);
  const PooledAxis x = pooled_axis(context, 3);
  const T scale = context.attributes.real("spatial_scale", 1);
  const T* image = context.read<T>(kImage);
  const T* regions = context.read<T>(kRegions);
  T* output = context.stage<T>();
  auto* ranges = context.scratch<Range>((y.bins + x.bins) * context.pool.size());
  context.pool.run(pooled[0], [&](int64_t index, int thread) {
    const T* region = regions + 5 * index;
    require_item<double>(region[0], shape[0]);
    Range* rows = ranges + thread * (y.bins + x.bins);
    Range* columns = rows + y.bins;
    find_bins(x, region[1] * scale, region[3] * scale, columns);
    find_bins(y, region[2] * scale, region[4] * scale, rows);
    T* target = output + index * shape[1] * y.bins * x.bins;
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      const T* plane =
          image + (static_cast<int64_t>(region[0]) * shape[1] + channel) * y.length * x.length;
      for (int64_t row = 0; row < y.bins; ++row) {
        for (int64_t column = 0; column < x.bins; ++column) {
          *target++ = largest_in(plane, x.length, rows[row], columns[column]);
        }
      }
    }
  });
  context.commit(output);
}

void run_max_roi_pool(KernelContext& context) {
  with_float_type(context.output().dtype, [&]<class T>(T) { pool_regions<T>(context); });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"MaxRoiPool", {2, 2}, infer_max_roi_pool, run_max_roi_pool},
    {"RoiAlign", {3, 3}, infer_roi_align, run_roi_align},
});

}  // namespace

std::span<const OpDef> roi_ops() { return kOps; }

}  // namespace tiercel
