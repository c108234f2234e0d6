// The product between Winograd's transforms. Unlike the general one it has no epilogue and no
// ragged edges, and it reads its weights as one stream. Highway includes this once for each target.
#if defined(TIERCEL_WINOGRAD_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_WINOGRAD_PRODUCT_INL_H
#undef TIERCEL_WINOGRAD_PRODUCT_INL_H
#else
#define TIERCEL_WINOGRAD_PRODUCT_INL_H
#endif

#include "microkernels/lane_product-inl.h"
#include "microkernels/vector-inl.h"
#include "microkernels/winograd.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {

inline constexpr int kProductVectors = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4 ? 2 : 4;
inline constexpr int kMostProductRows = 6;
inline constexpr int kFewestProductRows = kWinogradSpareRows + 1;
inline constexpr int kProductSteps = 4;

/// Where the tiles of one panel have got to.
struct PanelCursor {
  const float* input;
  const float* weights;
  float* output;
  /// The tiles prefetch the next panel between them, at an even pace.
  const float* upcoming;
  int64_t pace;
};

template <int kWide>
struct PanelWeights {
  const float* data;

  HWY_INLINE Vector read(int step, int v) const { return load(data + (step * kWide + v) * kLanes); }
};

template <int kRows, int kWide>
HWY_INLINE void add_outer_product(const float* const (&inputs)[kRows], int64_t at,
                                  PanelWeights<kWide> weights, int step,
                                  Vector (&sums)[kRows * kWide]) {
  TIERCEL_UNROLL
  for (int row = 0; row < kRows; ++row) {
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      multiply_into(sums[row * kWide + v], splat(inputs[row][at + step]), weights.read(step, v));
    }
  }
}

template <int kRows, int kWide>
HWY_INLINE void multiply_tile(const WinogradProduct& product, PanelCursor& cursor) {
  constexpr int64_t kWidth = kWide * kLanes;
  Vector sums[kRows * kWide];
  const float* inputs[kRows];
  TIERCEL_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = cursor.input;
    advance(cursor.input, product.input_stride);
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      sums[row * kWide + v] = hn::Zero(Floats());
    }
  }
  PanelWeights<kWide> weights{cursor.weights};
  const float* upcoming = cursor.upcoming;
  const int64_t pace = cursor.pace;
  const int64_t unrolled = product.depth & -kProductSteps;
  int64_t at = 0;
  for (; at < unrolled; advance(at, kProductSteps)) {
    TIERCEL_UNROLL
    for (int step = 0; step < kProductSteps; ++step) {
      // Enough for two tiles to fetch a whole panel.
      TIERCEL_UNROLL
      for (int64_t line = step * kWidth / (2 * kFloatsPerLine);
           line < (step + 1) * kWidth / (2 * kFloatsPerLine); ++line) {
        __builtin_prefetch(upcoming, 0, 2);
        advance(upcoming, pace);
      }
#if HWY_TARGET != HWY_NEON
      add_outer_product(inputs, at, weights, step, sums);
#endif
    }
#if HWY_TARGET == HWY_NEON
    static_assert(kProductSteps == 4);
    add_four_steps(inputs, at, weights, sums);
#endif
    advance(weights.data, kProductSteps * kWidth);
  }
  for (; at < product.depth; advance(at, 1)) {
    add_outer_product(inputs, at, weights, 0, sums);
    advance(weights.data, kWidth);
  }
  cursor.upcoming = upcoming;
  const int64_t stride = product.columns;
  float* output = cursor.output;
  TIERCEL_UNROLL
  for (int row = 0; row < kRows; ++row) {
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      store(sums[row * kWide + v], output + v * kLanes);
    }
    advance(output, stride);
  }
  cursor.output = output;
}

/// Multiplies the panels from `column` on, none of which is wider than `kWide` vectors.
template <int kWide>
HWY_NOINLINE void multiply_panels(const WinogradProduct& product, int64_t column) {
  constexpr int64_t kWidth = kWide * kLanes;
  constexpr int64_t kLeastLead = 32 * kFloatsPerLine;
  const int64_t tiles = ceil_div(product.rows, kMostProductRows);
  const int64_t pace = ceil_div(2 * kFloatsPerLine, std::max<int64_t>(tiles, 2));
  for (; column + kWidth <= product.columns; column += kWidth) {
    const float* weights = product.weights + column * product.depth;
    PanelCursor cursor{product.input, weights, product.output + column,
                       weights + kWidth * product.depth + kLeastLead, pace};
    // As tall as leaves enough rows for the tiles that follow.
    int64_t rows = product.rows;
    for (int64_t later = tiles - 1; later >= 0; --later) {
      const int64_t available = rows - later * kFewestProductRows;
      if (available >= kMostProductRows) {
        multiply_tile<kMostProductRows, kWide>(product, cursor);
        rows -= kMostProductRows;
      } else if (available > kFewestProductRows) {
        multiply_tile<kFewestProductRows + 1, kWide>(product, cursor);
        rows -= kFewestProductRows + 1;
      } else {
        multiply_tile<kFewestProductRows, kWide>(product, cursor);
        rows -= kFewestProductRows;
      }
    }
  }
  if constexpr (kWide > 1) {
    if (column < product.columns) {
      multiply_panels<kWide - 1>(product, column);
    }
  }
}

inline void multiply_coefficient(const WinogradProduct& product) {
  multiply_panels<kProductVectors>(product, 0);
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
