// Loops over the channels of a run of pixels: their moments, their scaling, and weighted sums.
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/pixels.cc"
#include <hwy/foreach_target.h>

#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

// Any center near the mean keeps the squares from cancelling, so it is taken from a sample.
constexpr int64_t kSampleStep = 5;

template <int kWide, class Access>
HWY_INLINE void measure_channels(const PixelMoments& task, int64_t channel, Access access) {
  const PixelRun pixels = task.pixels;
  Vector centers[kWide];
  Vector sums[kWide];
  Vector squares[kWide];
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    centers[v] = sums[v] = squares[v] = splat(0);
  }
  float samples = 0;
  for (int64_t pixel = 0; pixel < pixels.count; pixel += kSampleStep, ++samples) {
    const float* input = pixels.data + pixel * pixels.stride + channel;
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      centers[v] = hn::Add(centers[v], access.read(input + v * kLanes));
    }
  }
  TIERCEL_UNROLL
  for (Vector& center : centers) {
    center = hn::Div(center, splat(samples));
  }
  for (int64_t pixel = 0; pixel < pixels.count; ++pixel) {
    const float* input = pixels.data + pixel * pixels.stride + channel;
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      const Vector deviation = hn::Sub(access.read(input + v * kLanes), centers[v]);
      sums[v] = hn::Add(sums[v], deviation);
      squares[v] = hn::MulAdd(deviation, deviation, squares[v]);
    }
  }
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    store(centers[v], task.centers + channel + v * kLanes);
    store(sums[v], task.sums + channel + v * kLanes);
    store(squares[v], task.squares + channel + v * kLanes);
  }
}

void measure_pixels(const PixelMoments& task) {
  const int64_t channels = task.pixels.channels;
  int64_t channel = 0;
  for (; channel + 4 * kLanes <= channels; channel += 4 * kLanes) {
    measure_channels<4>(task, channel, Whole{});
  }
  for (; channel + 2 * kLanes <= channels; channel += 2 * kLanes) {
    measure_channels<2>(task, channel, Whole{});
  }
  for (; channel + kLanes <= channels; channel += kLanes) {
    measure_channels<1>(task, channel, Whole{});
  }
  if (channel < channels) {
    measure_channels<1>(task, channel, Part{channels - channel});
  }
}

template <class Access>
HWY_INLINE void scale_vector(const PixelScaling& task, int64_t pixel, int64_t channel,
                             Access access) {
  const Vector x = access.read(task.pixels.data + pixel * task.pixels.stride + channel);
  const Vector y = hn::MulAdd(hn::Sub(x, load(task.centers + channel)),
                              load(task.factors + channel), load(task.epilogue.bias + channel));
  access.write(clamp(y, splat(task.epilogue.low), splat(task.epilogue.high)),
               task.output + pixel * task.output_stride + channel);
}

void scale_pixels(const PixelScaling& given) {
  const PixelScaling task = given;
  const int64_t channels = task.pixels.channels;
  for (int64_t pixel = 0; pixel < task.pixels.count; ++pixel) {
    int64_t channel = 0;
    for (; channel + kLanes <= channels; channel += kLanes) {
      scale_vector(task, pixel, channel, Whole{});
    }
    if (channel < channels) {
      scale_vector(task, pixel, channel, Part{channels - channel});
    }
  }
}

/// kTaps is the number of taps, or 0 for any. The last vector of a pixel may overlap the one
/// before.
template <int kTaps, class Tag>
HWY_INLINE void blend_by(const PixelBlend& task, Tag tag) {
  constexpr int64_t kStep = hn::MaxLanes(Tag());
  const int64_t tap_count = kTaps != 0 ? kTaps : task.tap_count;
  const int64_t last = task.channels - kStep;
  for (int64_t pixel = 0; pixel < task.pixels; ++pixel) {
    const BlendTap* taps = task.taps + pixel * task.tap_step;
    const float* input = task.input + pixel * task.input_step;
    float* output = task.output + pixel * task.output_stride;
    const float* first = input + taps[0].offset;
    const float* final = input + taps[tap_count - 1].offset;
    const auto first_weight = hn::Set(tag, taps[0].weight);
    const auto final_weight = hn::Set(tag, taps[tap_count - 1].weight);
    for (int64_t start = 0; start < task.channels; start += kStep) {
      const int64_t channel = HWY_MIN(start, last);
      auto sum = hn::LoadU(tag, first + channel);
      if constexpr (kTaps != 1) {
        sum = hn::MulAdd(hn::LoadU(tag, final + channel), final_weight, hn::Mul(sum, first_weight));
        for (int64_t i = 1; i + 1 < tap_count; ++i) {
          sum = hn::MulAdd(hn::LoadU(tag, input + taps[i].offset + channel),
                           hn::Set(tag, taps[i].weight), sum);
        }
      }
      hn::StoreU(sum, tag, output + channel);
    }
  }
}

template <class Tag>
HWY_INLINE void blend_with(const PixelBlend& task, Tag tag) {
  if (task.tap_count == 1) {
    blend_by<1>(task, tag);
  } else if (task.tap_count == 2) {
    blend_by<2>(task, tag);
  } else {
    blend_by<0>(task, tag);
  }
}

void blend(const PixelBlend& given) {
  const PixelBlend task = given;
  if (task.channels >= kLanes) {
    blend_with(task, Floats());
    return;
  }
  if (kLanes > 4 && task.channels >= 4) {
    blend_with(task, hn::CappedTag<float, 4>());
    return;
  }
  blend_with(task, hn::CappedTag<float, 1>());
}

}  // namespace

void install_pixels(Microkernels& table) {
  table.measure_pixels = measure_pixels;
  table.scale_pixels = scale_pixels;
  table.blend = blend;
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_pixels)
}
#endif
