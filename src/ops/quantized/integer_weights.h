// The right-hand matrices of integer products, and their one packed form: panels of bytes.
#pragma once

#include "base/integer_loops.h"
#include "ops/quantized/integer_inputs.h"

namespace tiercel {

/// Matrices of `segments * depth` rows, as the model has them. Strides are in elements.
struct IntegerMatrices {
  const Operand& operand;
  int64_t count;
  int64_t segments;
  int64_t depth;
  int64_t depth_stride;
  int64_t columns;
  int64_t column_stride;

  int64_t rows() const { return segments * depth; }
  int64_t padded_rows() const { return round_up(rows(), kPanelDepthStep); }

  /// The bytes from one panel to the next. Those of a matrix follow those of the one before.
  int64_t panel_bytes(const IntegerLoops& loops) const;
  int64_t packed_bytes(const IntegerLoops& loops) const;

  /// `zero_points` may be null.
  void pack(const IntegerLoops& loops, ThreadPool& pool, const Operand* zero_points,
            std::byte* packed) const;
};

/// Names all about `loops` that packing depends on, which differs even within an instruction set.
std::string describe_panels(const IntegerLoops& loops);

IntegerMatrices matmul_matrices(const Operand& weights);
IntegerMatrices conv_matrices(const Attributes& attributes, const Operand& weights);

/// Where a weight lies in a panel.
inline int64_t index_in_panel(int64_t row, int64_t column, int64_t width) {
  return ((row >> 2) * width + column) * 4 + (row & 3);
}

}  // namespace tiercel
