// A product's tile of sums, which stays in registers while the depth goes by. Highway includes this
// once for each target.
#if defined(TIERCEL_GEMM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_GEMM_TILE_INL_H
#undef TIERCEL_GEMM_TILE_INL_H
#else
#define TIERCEL_GEMM_TILE_INL_H
#endif

#include "microkernels/lane_product-inl.h"
#include "microkernels/panels.h"
#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {

// 12 sums where there are 16 vector registers, and 24 where there are 32. The generic target takes
// the wide shape, so that every machine tests both.
inline constexpr int kVectors = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4 ? 2 : 4;
inline constexpr int64_t kPanelWidth = kVectors * kLanes;

/// This target's own.
const FloatPanelKernels& float_panel_table();

/// The weights come from a cursor: `read(step, v)` gives a vector, `move_on(steps)` passes some of
/// the depth, and `prefetch()` is called once for each four steps.
template <int kRows, int kWide>
struct Sums {
  using Rows = const float* const[kRows];

  Vector values[kRows * kWide];

  /// `last` is the column of the last vector, here and below.
  HWY_INLINE void start(const Epilogue& epilogue, int64_t column, int64_t last) {
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      const Vector bias = load_bias(epilogue, column + (v + 1 < kWide ? v * kLanes : last));
      TIERCEL_UNROLL
      for (int row = 0; row < kRows; ++row) {
        values[row * kWide + v] = bias;
      }
    }
  }

  template <class Cursor>
  HWY_INLINE void add_step(Rows& rows, int64_t at, const Cursor& weights, int step) {
    Vector weight[kWide];
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      weight[v] = weights.read(step, v);
    }
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector input = splat(rows[row][at]);
      TIERCEL_UNROLL
      for (int v = 0; v < kWide; ++v) {
        multiply_into(values[row * kWide + v], input, weight[v]);
      }
    }
  }

  template <class Cursor>
  HWY_INLINE void add_segment(Rows& rows, int64_t at, int64_t depth, Cursor& weights) {
    const int64_t end = at + depth;
    for (const int64_t last_four = end - 4; at <= last_four; advance(at, 4)) {
      weights.prefetch();
#if HWY_TARGET == HWY_NEON
      add_four_steps(rows, at, weights, values);
#else
      TIERCEL_UNROLL
      for (int step = 0; step < 4; ++step) {
        add_step(rows, at + step, weights, step);
      }
#endif
      weights.move_on(4);
    }
    for (; at < end; advance(at, 1)) {
      add_step(rows, at, weights, 0);
      weights.move_on(1);
    }
  }

  template <class Cursor>
  HWY_INLINE void add_product(const GemmBlock& block, Rows& rows, Cursor weights) {
    const int64_t* offset = block.offsets;
    const int64_t* const end = offset + block.segments;
    do {
      add_segment(rows, *offset, block.depth, weights);
      advance(offset, 1);
    } while (offset != end);
  }

  template <class Access>
  HWY_INLINE void add_rows(const float* addend, int64_t stride, int64_t last, Access access) {
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      TIERCEL_UNROLL
      for (int v = 0; v < kWide; ++v) {
        const float* from = addend + (v + 1 < kWide ? v * kLanes : last);
        values[row * kWide + v] = hn::Add(values[row * kWide + v], access.read(from));
      }
      advance(addend, stride);
    }
  }

  /// With little depth, a tile is done sooner than its stores can fetch their cache lines. So it
  /// fetches those of the tile after next.
  template <class Access>
  HWY_INLINE void write(float* output, int64_t stride, int64_t last, Access access) const {
    const int64_t ahead = 2 * kRows * stride;
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      access.write(values[row * kWide + kWide - 1], output + last);
      TIERCEL_UNROLL
      for (int v = 0; v + 1 < kWide; ++v) {
        store(values[row * kWide + v], output + v * kLanes);
      }
      TIERCEL_UNROLL
      for (int64_t at = 0; at < kWide * kLanes; at += kFloatsPerLine) {
        __builtin_prefetch(output + ahead + at, 1, 3);
      }
      advance(output, stride);
    }
  }
};

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
