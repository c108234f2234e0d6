#include "cuda/kernels/divisor.h"
#include "cuda/kernels/grid_sample.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"

namespace tiercel::cuda {
namespace {

/// They share the work of finding a pixel's taps.
constexpr int kChannelsPerThread = 4;

/// The position in pixels, which is near the picture whatever the coordinate.
__device__ float locate(const GridSample& job, int64_t length, float coordinate) {
  const auto size = static_cast<float>(length);
  // A fused multiply-add would round otherwise than the CPU, and might choose another pixel.
  float x = job.aligns_corners ? __fmul_rn((coordinate + 1) / 2, size - 1)
                               : (__fmul_rn(coordinate + 1, size) - 1) / 2;
  x = job.taps == 1 ? rintf(x) : x;
  const float low = job.aligns_corners ? 0 : -0.5F;
  const float high = static_cast<float>(length - 1) - low;
  if (x >= low && x <= high) {
    return x;
  }
  if (job.reflects) {
    const float reflected = fabsf(remainderf(x - low, 2 * (high - low))) + low;
    return isnan(reflected) ? 0 : reflected;
  }
  if (job.repeats_border) {
    return x > -1 ? fminf(x, size) : -1;
  }
  return x > -3 && x < size + 2 ? x : -3;
}

/// The pixel that stands for `index`, or -1 for a zero.
__device__ int32_t pixel_at(const GridSample& job, int64_t length, int64_t index) {
  const bool is_inside = index >= 0 && index < length;
  if (is_inside || length == 0 || !(job.reflects || job.repeats_border)) {
    return is_inside ? static_cast<int32_t>(index) : -1;
  }
  if (job.repeats_border || length == 1) {
    return index < 0 ? 0 : static_cast<int32_t>(length - 1);
  }
  // The index is near the picture, so few reflections bring it in.
  const int64_t edge = job.aligns_corners ? 0 : 1;
  while (index < 0 || index >= length) {
    index = index < 0 ? -index - edge : 2 * (length - 1) + edge - index;
  }
  return static_cast<int32_t>(index);
}

template <int kTaps>
struct AxisTaps {
  int32_t pixels[kTaps];
  float weights[kTaps];

  __device__ AxisTaps(const GridSample& job, int64_t length, float coordinate) {
    const float x = locate(job, length, coordinate);
    const float left = kTaps == 1 ? truncf(x) : floorf(x);
#pragma unroll
    for (int i = 0; i < kTaps; ++i) {
      const int offset = i - (kTaps - 1) / 2;
      pixels[i] = pixel_at(job, length, static_cast<int64_t>(left) + offset);
      const float distance = fabsf(x - left - static_cast<float>(offset));
      // Keys' cubic with a = -0.75.
      const float cubic = i == 1 || i == 2
                              ? (1.25F * distance - 2.25F) * distance * distance + 1
                              : -0.75F * (distance - 1) * (distance - 2) * (distance - 2);
      weights[i] = kTaps == 1 ? 1 : kTaps == 2 ? (i == 0 ? 1 - distance : x - left) : cubic;
    }
  }
};

template <class T, int kTaps>
struct Sample {
  GridSample job;
  Divisor pixels;
  Divisor groups;

  __device__ float coordinate(int64_t place) const {
    return job.grid_dtype == DType::kFloat16 ? to_float(static_cast<const __half*>(job.grid)[place])
                                             : static_cast<const float*>(job.grid)[place];
  }

  __device__ void operator()(uint32_t item) const {
    const int64_t pixel = pixels.split(item);
    const int64_t first = int64_t{groups.split(item)} * kChannelsPerThread;
    const int64_t place = 2 * (item * job.pixels + pixel);
    const AxisTaps<kTaps> xs(job, job.width, coordinate(place));
    const AxisTaps<kTaps> ys(job, job.height, coordinate(place + 1));
    float sums[kChannelsPerThread] = {};
#pragma unroll
    for (int channel = 0; channel < kChannelsPerThread; ++channel) {
      const int64_t plane = item * job.channels + min(first + channel, job.channels - 1);
      const T* source = static_cast<const T*>(job.picture) + plane * job.height * job.width;
#pragma unroll
      for (int tap = 0; tap < kTaps * kTaps; ++tap) {
        const int32_t y = ys.pixels[tap / kTaps];
        const int32_t x = xs.pixels[tap % kTaps];
        if (y >= 0 && x >= 0) {
          const float value = to_float(source[y * static_cast<int32_t>(job.width) + x]);
          sums[channel] += ys.weights[tap / kTaps] * xs.weights[tap % kTaps] * value;
        }
      }
    }
    T* target = static_cast<T*>(job.output) + (item * job.channels + first) * job.pixels + pixel;
#pragma unroll
    for (int channel = 0; channel < kChannelsPerThread; ++channel) {
      if (first + channel < job.channels) {
        target[channel * job.pixels] = from_float<T>(sums[channel]);
      }
    }
  }
};

}  // namespace

void launch_grid_sample(const Queue& queue, const GridSample& sample) {
  const Divisor pixels(sample.pixels);
  const Divisor groups(blocks_for(sample.channels, kChannelsPerThread));
  const int64_t count = sample.batch * groups.value() * sample.pixels;
  with_stored_float(sample.dtype, [&]<class T>(T) {
    if (sample.taps == 1) {
      launch_each(queue, count, Sample<T, 1>{sample, pixels, groups});
    } else if (sample.taps == 2) {
      launch_each(queue, count, Sample<T, 2>{sample, pixels, groups});
    } else {
      launch_each(queue, count, Sample<T, 4>{sample, pixels, groups});
    }
  });
}

}  // namespace tiercel::cuda
