// What MatMulInteger, QLinearMatMul, ConvInteger and QLinearConv share: each is a set of matrix
// products of 8-bit integers.
#pragma once

#include <optional>

#include "ops/quantized/integer_output.h"
#include "ops/quantized/integer_weights.h"

namespace tiercel {

const IntegerLoops& portable_integer_loops();

void run_integer_matmul(KernelContext& context, const IntegerMethod& method);
void run_integer_conv(KernelContext& context, const IntegerMethod& method);

/// Where rows are written, as `byte ^ flip`.
struct ByteTarget {
  uint8_t* data;
  int64_t stride;
  uint8_t flip;
};

void copy_byte_rows(const ByteRows& rows, const ByteTarget& target);

/// Products of the same sizes.
struct IntegerProducts {
  struct Placement {
    int64_t matrix;
    /// Among the rows of all products, for parameters that differ by row.
    int64_t first_row;
    /// The left matrix. Null if its rows have to be gathered.
    const uint8_t* input;
    int64_t output_offset;
  };

  const IntegerMatrices& weights;
  int64_t count;
  int64_t rows;
  int64_t input_stride;
  void* output;
  int64_t output_stride;
  FunctionRef<Placement(int64_t product)> place;
  std::optional<FunctionRef<void(int64_t product, Range rows, const ByteTarget&)>> gather = {};
  /// Whether `gather` leaves gaps, which stand for the zero point.
  bool has_padding = false;
};

void multiply_integers(KernelContext& context, const IntegerMethod& method,
                       const IntegerProducts& products);

}  // namespace tiercel
