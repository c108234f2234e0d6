// The loops for quantised tensors, for each instruction set that has vectors.
#pragma once

#include <optional>

#include "base/integer_loops.h"
#include "microkernels/microkernels.h"

namespace tiercel {

/// How bytes stand for real numbers: ((byte ^ flip) - offset) * scale.
struct ByteCoding {
  float scale;
  int32_t offset;
  uint8_t flip;
};

struct IntegerMicrokernels {
  IntegerLoops products;
  void (*quantize)(ByteCoding, const float* input, uint8_t* output, int64_t count);
  void (*dequantize)(ByteCoding, const uint8_t* input, float* output, int64_t count);
};

/// Those for the instruction set of `kernels`. Absent for the generic one.
std::optional<IntegerMicrokernels> integer_microkernels(const Microkernels& kernels);

}  // namespace tiercel
