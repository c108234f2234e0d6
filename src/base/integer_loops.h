// The inner loops of products of 8-bit integers, of which the portable kernels have one table and
// each instruction set another.
//
// The left matrix holds unsigned bytes, and the weights signed ones. Every loop gives exact sums,
// which wrap at 32 bits as ONNX allows.
#pragma once

#include <array>
#include <cstdint>

#include "base/activation.h"

namespace tiercel {

/// The rows that a product works on at once.
inline constexpr int64_t kIntegerTileRows = 6;
/// The stride of a product's sums. Every panel width divides it, and no vector has more lanes.
inline constexpr int64_t kIntegerColumns = 32;
/// A panel's depth is padded with zeros to a multiple of this.
inline constexpr int64_t kPanelDepthStep = 8;

/// A step of a product takes a quad: four bytes of each row and each column. Where there is no
/// instruction for that, x86 has one that sums two products in 16 bits, for either half of the
/// quad. Those can be added up in 16 bits for a run of steps, if the sum is known to fit.
inline constexpr std::array<int64_t, 3> kRunSteps{2, 4, 8};
/// The bytes of the longest run.
inline constexpr int64_t kRunDepth = 4 * kRunSteps.back();
/// For each length of run, the largest sum of the squares of the factors that meet in one such sum.
using RunNorms = std::array<int32_t, kRunSteps.size()>;

/// Some columns of weights. Their bytes follow this, as [quads][panel width][4].
struct alignas(64) IntegerPanel {
  std::array<int32_t, kIntegerColumns> column_sums;
  std::array<int16_t, kIntegerColumns> zero_points;
  bool has_zero_points;
  RunNorms norms;
  /// The most that the two weights in half a quad can come to, for factors from 0 to 1.
  int32_t pair_reach;

  const int8_t* weights() const { return reinterpret_cast<const int8_t*>(this + 1); }
  int8_t* weights() { return reinterpret_cast<int8_t*>(this + 1); }
};

/// Rows of the left matrix.
struct ByteRows {
  const uint8_t* data;
  int64_t stride;
  int64_t count;
  int64_t length;
  int32_t zero_point = 0;
};

/// Rows less their zero point, times a panel.
struct QuadProduct {
  ByteRows rows;
  const IntegerPanel* panel;
  int32_t* sums;
};

/// Rows times a panel, both of which have been widened.
struct PairProduct {
  const int16_t* rows;
  int64_t stride;
  int64_t row_count;
  int64_t pairs;
  const int16_t* weights;  ///< [pairs][panel width][2]
  int32_t* sums;
};

/// Sums that stand for `(sum + bias) * multiplier + shift`, with those three for each column. All
/// four may be read up to a whole vector.
struct ScaledSums {
  const int32_t* sums;
  int64_t stride;
  int64_t rows;
  int64_t columns;
  const int32_t* bias;
  const float* multipliers;
  const float* shifts;

  float at(int64_t row, int64_t column) const {
    const auto total = static_cast<uint32_t>(sums[row * stride + column]) + bias[column];
    return static_cast<float>(static_cast<int32_t>(total)) * multipliers[column] + shifts[column];
  }
};

/// Clamps to bounds that are whole and below 2^22, and rounds ties to even. NaN becomes `low`.
template <class T>
T round_within(T value, T low, T high) {
  // Numbers near this one are 1 apart, so the sum does the rounding.
  constexpr T kShift = sizeof(T) == sizeof(float) ? 0x1.8p23 : 0x1.8p52;
  value = value > low ? value : low;
  value = value < high ? value : high;
  return (value + kShift) - kShift;
}

/// How bytes stand for real numbers, in a form that serves int8 and uint8 alike.
struct ByteCoding {
  float scale;
  int32_t offset;
  uint8_t flip;

  float to_real(uint8_t byte) const { return static_cast<float>((byte ^ flip) - offset) * scale; }
};

/// How a real number becomes an element of int8 or uint8.
struct Quantization {
  float scale;
  /// The bounds, in steps from the zero point.
  float low;
  float high;
  int32_t zero_point;

  uint8_t to_byte(float steps) const {
    return static_cast<int32_t>(round_within(steps, low, high)) + zero_point;
  }
  uint8_t quantize(float real) const { return to_byte(real / scale); }
};

/// How far from a tie the rounding errors of a float32 sum tend to reach, in steps.
inline constexpr float kTieMargin = 0x1p-14F;

/// Some columns of one row.
struct SumSpan {
  int32_t row;
  int32_t first;
  int32_t end;
};

struct Requantization {
  ScaledSums steps;
  Quantization quantization;
  uint8_t* output;
  int64_t output_stride;
  /// If not null, it gets spans that hold all that is within kTieMargin of a tie. No span but a
  /// row's last is narrower than 4.
  SumSpan* near_ties;
};

struct RunPlan {
  int64_t steps;
  /// From `sum_zero_point`. Null if that is 0.
  const int16_t* offsets;
  /// What is prefetched, and how far that moves on with every step.
  const int8_t* ahead;
  int64_t ahead_step;
};

/// Products in runs of 16-bit sums. The rows must be readable up to a multiple of kRunDepth, and
/// hold their zero point there.
struct RunLoops {
  /// Sets the panel's `norms` and `pair_reach`.
  void (*measure_panel)(IntegerPanel&, int64_t depth);
  /// Of the rows less their zero point.
  RunNorms (*measure_rows)(const ByteRows&);
  /// Writes what a row of zero points adds to the 16-bit sums before every second step, and after
  /// the last. That is 2 * panel width numbers each time.
  void (*sum_zero_point)(const IntegerPanel&, int64_t depth, int32_t zero_point, int16_t* offsets);
  void (*multiply)(const QuadProduct&, const RunPlan&);
};

struct IntegerLoops {
  int64_t panel_width;
  /// It reads the rows up to a whole quad, and leaves out the zero points of the weights.
  void (*multiply_quads)(const QuadProduct&);
  /// Takes those zero points off its sums, given the sum of each row less its own.
  void (*take_off_zero_points)(const QuadProduct&, const int32_t* row_sums);
  void (*sum_rows)(const ByteRows&, int32_t* row_sums);

  /// Null where nothing is faster than `multiply_quads`, and then so are the next three.
  void (*multiply_pairs)(const PairProduct&);
  /// Both take the zero points off.
  void (*widen_rows)(const ByteRows&, int16_t* target, int64_t stride);
  void (*widen_panel)(const IntegerPanel&, int64_t depth, int16_t* target);
  /// Only x86 has them.
  const RunLoops* runs;

  /// Returns the number of spans near ties.
  int64_t (*requantize)(const Requantization&);
  void (*dequantize)(const ScaledSums&, float* output, int64_t output_stride);
  void (*activate)(const Activation&, const float* input, float* output, int64_t count);
};

// Plain loops that the compiler vectorises for whichever table takes them in.

inline void take_off_zero_points(const QuadProduct& product, const int32_t* row_sums,
                                 int64_t width) {
  const std::array zero_points = product.panel->zero_points;
  for (int64_t row = 0, rows = product.rows.count; row < rows; ++row) {
    auto* sums = reinterpret_cast<uint32_t*>(product.sums + row * kIntegerColumns);
    const auto row_sum = static_cast<uint32_t>(row_sums[row]);
    for (int64_t column = 0; column < width; ++column) {
      sums[column] -= row_sum * zero_points[column];
    }
  }
}

inline void sum_byte_rows(ByteRows rows, int32_t* row_sums) {
  for (int64_t row = 0; row < rows.count; ++row) {
    uint32_t sum = 0;
    for (int64_t i = 0; i < rows.length; ++i) {
      sum += rows.data[row * rows.stride + i];
    }
    row_sums[row] = static_cast<int32_t>(sum - rows.length * rows.zero_point);
  }
}

}  // namespace tiercel
