#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"
#include "cuda/kernels/resample.h"
#include "cuda/kernels/words.cuh"

namespace tiercel::cuda {
namespace {

struct Pick {
  Picking job;

  __device__ void operator()(uint32_t index) const {
    uint32_t rest = index;
    int32_t positions[kMaxPickedAxes] = {};
    // All tables are read before any is needed, so that their loads overlap.
#pragma unroll
    for (int i = 0; i < kMaxPickedAxes; ++i) {
      if (i < job.axis_count) {
        const Picking::Axis& axis = job.axes[i];
        const auto own = static_cast<int32_t>(axis.size.split(rest));
        positions[i] = axis.positions != nullptr ? axis.positions[own] : own;
      }
    }
    uint32_t source = 0;
    int32_t signs = 0;
#pragma unroll
    for (int i = 0; i < kMaxPickedAxes; ++i) {
      signs |= positions[i];
      source += static_cast<uint32_t>(positions[i]) * job.axes[i].source_stride;
    }
    if (signs < 0) {
      fill_word(job.word_bytes, job.filler, {job.target, index});
    } else {
      copy_word(job.word_bytes, {job.source, source}, {job.target, index});
    }
  }
};

/// Each thread makes `kCount` neighbouring elements of one pixel, from two by two taps at a time.
template <class Source, class Target, int kCount>
struct Interpolate {
  Interpolation job;
  Divisor packs;

  __device__ void add_square(const Source* plane, const WeightedTap* y_taps,
                             const WeightedTap* x_taps, float (&sums)[kCount]) const {
    const WeightedTap ys[2] = {y_taps[0], y_taps[1]};
    const WeightedTap xs[2] = {x_taps[0], x_taps[1]};
    Pack<Source, kCount> values[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t pixel = ys[i / 2].position * job.x.source_length + xs[i % 2].position;
      values[i] = load_pack<kCount>(plane + pixel * static_cast<uint32_t>(job.inner));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      // A pixel without weight has no say, even if it is infinite or NaN.
      const bool counts = ys[i / 2].weight != 0 && xs[i % 2].weight != 0;
      const float weight = ys[i / 2].weight * xs[i % 2].weight;
#pragma unroll
      for (int j = 0; j < kCount; ++j) {
        sums[j] += counts ? weight * to_float(values[i].items[j]) : 0;
      }
    }
  }

  __device__ void operator()(uint32_t index) const {
    uint32_t outer = index;
    const uint32_t channel = packs.split(outer) * kCount;
    const WeightedTap* xs = job.x.taps + int64_t{job.x.target_length.split(outer)} * job.x.width;
    const WeightedTap* ys = job.y.taps + int64_t{job.y.target_length.split(outer)} * job.y.width;
    const Source* plane = static_cast<const Source*>(job.source) + channel +
                          outer * job.inner * job.y.source_length * job.x.source_length;
    const bool is_outside = (ys[0].position | xs[0].position) < 0;
    float sums[kCount] = {};
#pragma unroll 1
    for (uint32_t y = 0; y < job.y.width && !is_outside; y += 2) {
#pragma unroll 1
      for (uint32_t x = 0; x < job.x.width; x += 2) {
        add_square(plane, ys + y, xs + x, sums);
      }
    }
    Pack<Target, kCount> results;
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      results.items[j] = from_float<Target>(is_outside ? job.outside_value : sums[j]);
    }
    store_pack(static_cast<Target*>(job.target) + index * kCount, results);
  }
};

template <class Source, class Target, int kCount>
void launch_packs(const Queue& queue, const Interpolation& job) {
  const int64_t packs = job.inner / kCount;
  launch_each(queue, job.outer * job.y.target_length.value() * job.x.target_length.value() * packs,
              Interpolate<Source, Target, kCount>{job, Divisor(packs)});
}

template <class Source, class Target>
void launch_typed(const Queue& queue, const Interpolation& job) {
  // Passes between two types are rare, and not worth a kernel for packs.
  constexpr int kCount = std::is_same_v<Source, Target> ? kWidest<Source> : 1;
  if (job.inner % kCount == 0) {
    launch_packs<Source, Target, kCount>(queue, job);
  } else {
    launch_packs<Source, Target, 1>(queue, job);
  }
}

}  // namespace

void launch_picking(const Queue& queue, const Picking& picking) {
  launch_each(queue, picking.count, Pick{picking});
}

void launch_interpolation(const Queue& queue, const Interpolation& interpolation) {
  with_stored_float(interpolation.source_dtype, [&]<class Source>(Source) {
    if (interpolation.target_dtype == DType::kFloat16) {
      launch_typed<Source, __half>(queue, interpolation);
    } else {
      launch_typed<Source, float>(queue, interpolation);
    }
  });
}

}  // namespace tiercel::cuda
