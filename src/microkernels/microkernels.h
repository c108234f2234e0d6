// The inner loops that are compiled once for each instruction set, as a table of function pointers.
// All work on float32, need no alignment, and touch nothing beyond the elements they are given.
// An element's result never depends on how the work round it is cut up.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/activation.h"

namespace tiercel {

inline constexpr int64_t kFloatsPerLine = 16;

/// What happens to sums on their way out: out = clamp(sum + bias + addend, low, high).
struct Epilogue {
  /// One for each column or channel, padded to whole vectors. May be null.
  const float* bias = nullptr;
  /// May be null, or the output itself.
  const float* addend = nullptr;
  /// From one row, or one pixel, to the next.
  int64_t addend_stride = 0;
  float low = -kInfinity;
  float high = kInfinity;
};

/// The most rows that a product works on at once. Their pointers fill x86-64's general registers.
inline constexpr int kGemmRows = 6;

/// A block of a product. The left matrix is read where it lies: row i is `segments` runs of `depth`
/// elements, which start at `rows[i] + offsets[s]`. So a convolution needs no im2col.
struct GemmBlock {
  const float* const* rows;
  int64_t row_count;
  const int64_t* offsets;
  int64_t segments;
  int64_t depth;
  /// Panels of [segments * depth][panel_width]. The last is only as wide as its whole vectors. As
  /// many again are prefetched from behind them.
  const float* weights;
  int64_t columns;
  float* output;
  int64_t output_stride;
  Epilogue epilogue;
};

/// The most columns of a narrow product.
inline constexpr int64_t kNarrowColumns = 4;

/// One output row of a depthwise convolution with channels last.
struct DepthwiseRow {
  /// The start of the first input row that the window covers, and its weights.
  const float* input;
  const float* weights;  ///< [kernel_rows][kernel_width][channels, padded to whole vectors]
  int64_t kernel_rows;
  int64_t row_step;
  int64_t input_width;
  int64_t input_stride;
  int64_t kernel_width;
  int64_t stride;
  int64_t dilation;
  int64_t pad;
  int64_t channels;
  float* output;
  int64_t output_width;
  int64_t output_stride;
  Epilogue epilogue;
  /// Set it for pictures that are too large for the level 2 cache.
  bool prefetches;
};

/// Neighbouring output pixels of a pool with channels last, whose windows have the same part inside
/// the input.
struct PoolWindow {
  const float* input;
  int64_t rows;
  int64_t row_step;
  int64_t columns;
  int64_t column_step;
  int64_t channels;
  float* output;
  float scale;  ///< Of a sum.
  int64_t pixels;
  /// From one window to the next.
  int64_t input_step;
  int64_t output_stride;
};

/// Pixels with channels last.
struct PixelRun {
  const float* data;
  int64_t stride;
  int64_t count;
  int64_t channels;
};

/// For each channel: a number near its mean, the sum of the deviations from that, and the sum of
/// their squares. The three are written in whole vectors.
struct PixelMoments {
  PixelRun pixels;
  float* centers;
  float* sums;
  float* squares;
};

/// (x - center) * factor for each channel, and then an epilogue with a bias and no addend.
struct PixelScaling {
  PixelRun pixels;
  const float* centers;  ///< Padded to whole vectors, as the factors are.
  const float* factors;
  float* output;  ///< May be the input.
  int64_t output_stride;
  Epilogue epilogue;
};

struct BlendTap {
  int64_t offset;
  float weight;
};

/// Output pixels that are weighted sums of input pixels. A single tap is copied, without its
/// weight.
struct PixelBlend {
  const float* input;
  int64_t input_step = 0;  ///< From one output pixel to the next, as `tap_step` is.
  const BlendTap* taps;
  int64_t tap_count;
  int64_t tap_step = 0;
  int64_t pixels;
  int64_t channels;
  float* output;
  int64_t output_stride;
};

/// See microkernels/winograd.h.
struct WinogradKernels;

/// Functions without parameters that no product takes in. kHalfPower is Pow's, which is never -0
/// and is infinite at -infinity. kSilu is Swish with a slope of 1.
enum class UnaryKind { kAbs, kErf, kLog, kSoftplus, kSqrt, kHalfPower, kSilu };

/// The output may be the input.
struct UnaryBlock {
  const float* input;
  int64_t input_stride;
  float* output;
  int64_t output_stride;
  int64_t rows;
  int64_t columns;
};

/// Dense rows of a layer or RMS norm. The output may be the input.
struct NormRows {
  const float* input;
  float* output;
  int64_t rows;
  int64_t length;
  const float* scale;
  const float* bias;  ///< May be null.
  float epsilon;
  bool subtracts_mean;
};

/// kMulAdd is a * b + c, with the product rounded.
enum class BinaryKind { kAdd, kSub, kMul, kDiv, kPRelu, kMax, kMin, kMulAdd };

/// Rows of an elementwise operation. The output may be one of the inputs.
struct BinaryBlock {
  struct Input {
    const float* data;
    int64_t row_stride;
    bool is_broadcast;  ///< Along the row.
  };
  Input a;
  Input b;
  float* output;
  int64_t output_stride;
  int64_t rows;
  int64_t columns;
  Input c = {};
  /// The result is clamped to these.
  float low = -kInfinity;
  float high = kInfinity;
};

struct Microkernels {
  std::string_view name;
  int64_t lanes;
  int64_t panel_width;
  void (*gemm)(const GemmBlock&);
  /// For columns that would leave half a vector empty. Its weights are [columns][whole depth].
  void (*narrow_gemm)(const GemmBlock&);
  void (*depthwise)(const DepthwiseRow&);
  void (*max_pool)(const PoolWindow&);
  void (*sum_pool)(const PoolWindow&);
  void (*measure_pixels)(const PixelMoments&);
  void (*scale_pixels)(const PixelScaling&);
  void (*blend)(const PixelBlend&);
  const WinogradKernels* winograd;
  void (*binary)(BinaryKind, const BinaryBlock&);
  /// `output` may be `input`, in both.
  void (*activate)(const Activation&, const float* input, float* output, int64_t count);
  void (*softmax)(const float* input, float* output, int64_t rows, int64_t length);
  void (*softmax_columns)(const UnaryBlock&);
  void (*layer_norm)(const NormRows&);
  void (*activate_rows)(const Activation&, const UnaryBlock&);
  void (*unary)(UnaryKind, const UnaryBlock&);
  /// Makes dense rows of an input. It may write up to a cache line beyond them.
  void (*gather_rows)(BinaryBlock::Input, int64_t rows, int64_t columns, float* output);
};

/// One table for each instruction set that this processor has, the best first.
std::span<const Microkernels> available_microkernels();

}  // namespace tiercel
