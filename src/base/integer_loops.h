// The inner loops of products of 8-bit integers, and their plain definitions, which the portable
// kernels use and the microkernels fall back on for rows shorter than a vector.
//
// Operands have their zero points taken off and are held as int16. Sums are exact, and wrap at 32
// bits as ONNX allows.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tiercel {

/// The most rows of an IntegerTile.
inline constexpr int64_t kIntegerTileRows = 6;
/// The stride of all rows of sums, and so the most columns that one call covers. Every panel width
/// divides it.
inline constexpr int64_t kIntegerColumns = 128;

/// Rows of bytes to be written as `(byte ^ flip) - offset`, which serves int8 and uint8 alike.
struct ByteRows {
  const uint8_t* source;
  int64_t source_stride;
  int16_t* target;
  int64_t target_stride;
  int64_t rows;
  int64_t length;
  uint8_t flip;
  int16_t offset;
};

/// A few rows times one panel of weights, which is laid out as [pairs][panel_width][2].
struct IntegerTile {
  const int16_t* input;
  int64_t input_stride;
  int64_t rows;
  int64_t pairs;
  const int16_t* panel;
  int32_t* sums;
};

/// Pixels of a depthwise convolution, whose windows are laid out as [rows][taps][channels].
struct DepthwiseTile {
  const int16_t* input;
  int64_t rows;
  int64_t taps;
  int64_t channels;
  const int16_t* weights;
  int64_t tap_stride;  ///< Of the weights.
  int32_t* sums;
};

/// output = to_byte((sum + bias) * multiplier), with a bias and a multiplier for each column.
struct Requantization {
  const int32_t* sums;
  int64_t rows;
  int64_t columns;
  const int32_t* bias;
  const float* multipliers;
  int32_t offset;
  uint8_t flip;
  uint8_t* output;
  int64_t output_stride;
};

struct IntegerLoops {
  int64_t panel_width;
  void (*widen)(const ByteRows&);
  void (*multiply)(const IntegerTile&);
  void (*multiply_depthwise)(const DepthwiseTile&);
  void (*requantize)(const Requantization&);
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

/// The nearest byte for which `(byte ^ flip) - offset` is `steps`.
inline uint8_t to_byte(float steps, int32_t offset, uint8_t flip) {
  const auto low = static_cast<float>(-offset);
  return (static_cast<int32_t>(round_within(steps, low, low + 255)) + offset) ^ flip;
}

// These take their arguments by value, which shows the compiler that stores cannot change them.

inline void widen_rows(ByteRows bytes) {
  for (int64_t row = 0; row < bytes.rows; ++row) {
    const uint8_t* source = bytes.source + row * bytes.source_stride;
    int16_t* target = bytes.target + row * bytes.target_stride;
    for (int64_t i = 0; i < bytes.length; ++i) {
      target[i] = static_cast<int16_t>((source[i] ^ bytes.flip) - bytes.offset);
    }
  }
}

inline void multiply_depthwise_tile(DepthwiseTile tile) {
  for (int64_t row = 0; row < tile.rows; ++row) {
    auto* sums = reinterpret_cast<uint32_t*>(tile.sums + row * kIntegerColumns);
    std::fill_n(sums, tile.channels, 0U);
    for (int64_t tap = 0; tap < tile.taps; ++tap) {
      const int16_t* input = tile.input + (row * tile.taps + tap) * tile.channels;
      const int16_t* weights = tile.weights + tap * tile.tap_stride;
      for (int64_t channel = 0; channel < tile.channels; ++channel) {
        sums[channel] += static_cast<uint32_t>(input[channel] * weights[channel]);
      }
    }
  }
}

inline void requantize_rows(Requantization job) {
  for (int64_t row = 0; row < job.rows; ++row) {
    const int32_t* sums = job.sums + row * kIntegerColumns;
    uint8_t* output = job.output + row * job.output_stride;
    for (int64_t i = 0; i < job.columns; ++i) {
      const auto total = static_cast<int32_t>(static_cast<uint32_t>(sums[i]) + job.bias[i]);
      output[i] = to_byte(static_cast<float>(total) * job.multipliers[i], job.offset, job.flip);
    }
  }
}

}  // namespace tiercel
