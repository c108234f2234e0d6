// The loops for quantised tensors, for each instruction set that has vectors.
#pragma once

#include <optional>

#include "base/integer_loops.h"
#include "microkernels/targets.h"

namespace tiercel {

/// Rows of bytes that are read and written.
struct ByteBlock {
  const uint8_t* input;
  int64_t input_stride;
  uint8_t* output;
  int64_t output_stride;
  int64_t rows;
  int64_t columns;
};

struct RealRange {
  float low = 0;
  float high = 0;
};

struct IntegerMicrokernels {
  IntegerLoops products;
  void (*quantize)(Quantization, const float* input, uint8_t* output, int64_t count);
  void (*dequantize)(ByteCoding, const uint8_t* input, float* output, int64_t count);
  /// The least and the greatest of 0 and the values that are not NaN.
  RealRange (*range_with_zero)(const float* input, int64_t count);
  /// Replaces each byte with its entry in a table of 256. The output may be the input.
  void (*look_up)(const uint8_t* table, const ByteBlock&);
  /// Makes each byte of the output at least that of the input.
  void (*raise_unsigned)(const ByteBlock&);
  void (*raise_signed)(const ByteBlock&);
};

/// Those for the instruction set of `kernels`. Absent for the generic one.
std::optional<IntegerMicrokernels> integer_microkernels(const Microkernels& kernels);

/// Sets the loops that make sums, which have a file of their own.
void install_integer_products(Target target, IntegerLoops& loops);

}  // namespace tiercel
