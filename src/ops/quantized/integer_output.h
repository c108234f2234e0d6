// What becomes of the sums of an integer product while they are in the cache: they are the output,
// or are scaled to floats, or are quantised again.
#pragma once

#include <cmath>

#include "base/integer_loops.h"
#include "ops/quantized/integer_inputs.h"

namespace tiercel {

/// How one run of an operator computes.
struct IntegerMethod {
  const QuantizedInputs& inputs;
  const IntegerLoops& loops;
  /// Null if the weights are to be packed in this run.
  const std::byte* packed = nullptr;
};

/// One element of a product as a QDQ model has written it, in float32.
struct FloatSum {
  float input_scale;
  float weight_scale;
  float value = 0;

  /// Both are without their zero points.
  void add(int32_t input, int32_t weight) {
    value = std::fma(static_cast<float>(input) * input_scale,
                     static_cast<float>(weight) * weight_scale, value);
  }
};

struct SumBlock {
  /// They are overwritten, and may be read up to kIntegerColumns beyond the last.
  int32_t* sums;
  int64_t stride;
  /// Both are counted through all products. The rows must share their input scale.
  Range rows;
  Range columns;
  void* output;
  int64_t output_stride;
  /// Room for `count_spans` of them.
  SumSpan* spans;
  /// Adds the terms of one of the block's elements, in the order of the model's weights.
  FunctionRef<void(int64_t row, int64_t column, FloatSum&)> add_terms;
};

inline int64_t count_spans(int64_t rows, int64_t columns) { return rows * ceil_div(columns, 4); }

class IntegerOutput {
 public:
  /// `columns` counts those of all products. Every sum will be `excess` too large.
  IntegerOutput(const KernelContext& context, const IntegerMethod& method, int64_t columns,
                int32_t excess = 0);

  /// Many threads may call it at once.
  void write(const SumBlock& block) const;

 private:
  void read_scales(const KernelContext& context, int64_t columns);
  void write_floats(const SumBlock& block, const ScaledSums& reals) const;
  void write_bytes(const SumBlock& block, const ScaledSums& steps) const;
  void settle_tie(const SumBlock& block, int64_t row, int64_t column) const;

  const IntegerMethod& method_;
  DType dtype_;
  Activation activation_;
  /// Null unless they differ by row.
  const Operand* row_scales_ = nullptr;
  float input_scale_ = 1;
  /// For floats, only its scale counts.
  Quantization result_{1};
  bool settles_ties_ = false;
  // One for each column.
  int32_t* bias_;
  float* weight_scales_ = nullptr;
  float* real_bias_ = nullptr;
  float* multipliers_ = nullptr;
  float* shifts_ = nullptr;
};

}  // namespace tiercel
