// The maximum or the sum over a window, for all channels of some pixels.
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/pool.cc"
#include <hwy/foreach_target.h>

#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

template <bool kMax>
HWY_INLINE Vector combine(Vector value, Vector so_far) {
  return kMax ? max_or_second(value, so_far) : hn::Add(value, so_far);
}

/// Each row is totalled by itself first, which keeps the error of a large sum small.
template <bool kMax, int kWide, class Access>
HWY_INLINE void pool_channels(const PoolWindow& window, int64_t channel, Access access) {
  const Vector start = splat(kMax ? -kInfinity : 0);
  Vector totals[kWide];
  TIERCEL_UNROLL
  for (Vector& total : totals) {
    total = start;
  }
  for (int64_t y = 0; y < window.rows; ++y) {
    const float* input = window.input + y * window.row_step + channel;
    Vector row[kWide];
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      row[v] = kMax ? totals[v] : start;
    }
    for (int64_t x = 0; x < window.columns; ++x, input += window.column_step) {
      TIERCEL_UNROLL
      for (int v = 0; v < kWide; ++v) {
        row[v] = combine<kMax>(access.read(input + v * kLanes), row[v]);
      }
    }
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      totals[v] = kMax ? row[v] : hn::Add(totals[v], row[v]);
    }
  }
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    access.write(kMax ? totals[v] : hn::Mul(totals[v], splat(window.scale)),
                 window.output + channel + v * kLanes);
  }
}

/// The same for a window of known size, whose loops then cost nothing.
template <bool kMax, int kSide>
HWY_INLINE void pool_square(const PoolWindow& window, int64_t channel) {
  const Vector start = splat(kMax ? -kInfinity : 0);
  Vector total = start;
  const float* input = window.input + channel;
  TIERCEL_UNROLL
  for (int y = 0; y < kSide; ++y) {
    Vector row = kMax ? total : start;
    TIERCEL_UNROLL
    for (int x = 0; x < kSide; ++x) {
      row = combine<kMax>(load(input + x * window.column_step), row);
    }
    total = kMax ? row : hn::Add(total, row);
    advance(input, window.row_step);
  }
  store(kMax ? total : hn::Mul(total, splat(window.scale)), window.output + channel);
}

/// `kSide` is 0 for a window of any size.
template <bool kMax, int kSide>
HWY_NOINLINE void pool_pixels(const PoolWindow& given) {
  constexpr int kWidest = kMax ? 8 : 4;
  PoolWindow window = given;
  for (int64_t pixel = 0; pixel < window.pixels; ++pixel) {
    int64_t channel = 0;
    if constexpr (kSide > 0) {
      for (; channel + kLanes <= window.channels; channel += kLanes) {
        pool_square<kMax, kSide>(window, channel);
      }
    } else {
      for (; channel + kWidest * kLanes <= window.channels; channel += kWidest * kLanes) {
        pool_channels<kMax, kWidest>(window, channel, Whole{});
      }
      for (; channel + 2 * kLanes <= window.channels; channel += 2 * kLanes) {
        pool_channels<kMax, 2>(window, channel, Whole{});
      }
      for (; channel + kLanes <= window.channels; channel += kLanes) {
        pool_channels<kMax, 1>(window, channel, Whole{});
      }
    }
    if (channel < window.channels) {
      pool_channels<kMax, 1>(window, channel, Part{window.channels - channel});
    }
    window.input += window.input_step;
    window.output += window.output_stride;
  }
}

template <bool kMax>
void pool(const PoolWindow& window) {
  const int64_t side = window.rows == window.columns ? window.rows : 0;
  if (side == 2) {
    pool_pixels<kMax, 2>(window);
  } else if (side == 3) {
    pool_pixels<kMax, 3>(window);
  } else {
    pool_pixels<kMax, 0>(window);
  }
}

}  // namespace

void install_pool(Microkernels& table) {
  table.max_pool = pool<true>;
  table.sum_pool = pool<false>;
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_pool)
}
#endif
