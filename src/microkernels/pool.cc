// The maximum or the sum over a window, for all channels of one pixel.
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

template <bool kMax>
void pool(const PoolWindow& given) {
  constexpr int kWidest = kMax ? 8 : 4;
  const PoolWindow window = given;
  int64_t channel = 0;
  for (; channel + kWidest * kLanes <= window.channels; channel += kWidest * kLanes) {
    pool_channels<kMax, kWidest>(window, channel, Whole{});
  }
  for (; channel + 2 * kLanes <= window.channels; channel += 2 * kLanes) {
    pool_channels<kMax, 2>(window, channel, Whole{});
  }
  for (; channel + kLanes <= window.channels; channel += kLanes) {
    pool_channels<kMax, 1>(window, channel, Whole{});
  }
  if (channel < window.channels) {
    pool_channels<kMax, 1>(window, channel, Part{window.channels - channel});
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
