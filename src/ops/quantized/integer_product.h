// What MatMulInteger, QLinearMatMul, ConvInteger and QLinearConv share: each is a set of matrix
// products of 8-bit integers, whose sums are the result or are quantised again.
#pragma once

#include <cstdint>
#include <limits>

#include "base/integer_loops.h"
#include "ops/kernel.h"
#include "ops/shape_context.h"

namespace tiercel {

/// Where an operator has its inputs, apart from the first.
struct QuantizedInputs {
  static constexpr size_t kNone = std::numeric_limits<size_t>::max();

  size_t input_zero;
  size_t weights;
  size_t weight_zero;
  size_t input_scale = kNone;
  size_t weight_scale = kNone;
  size_t output_scale = kNone;
  size_t output_zero = kNone;
  size_t bias = kNone;
};

/// MatMulInteger and ConvInteger.
inline constexpr QuantizedInputs kIntegerInputs{2, 1, 3};
/// QLinearMatMul and QLinearConv.
inline constexpr QuantizedInputs kQLinearInputs{2, 3, 5, 1, 4, 6, 7, 8};

/// Right-hand matrices of `segments * depth` rows, as the model has them. Strides are in elements.
struct IntegerMatrices {
  const Operand& operand;
  int64_t count;
  int64_t segments;
  int64_t depth;
  int64_t depth_stride;
  int64_t columns;
  int64_t column_stride;
  /// Each column has an input of its own. There is then one matrix, and its depth is 1.
  bool depthwise = false;

  /// In elements, of one matrix.
  int64_t packed_size(const IntegerLoops& loops) const;

  /// Writes all matrices less their zero points, which may be null.
  void pack(const IntegerLoops& loops, ThreadPool& pool, const Operand* zero_points,
            int16_t* packed) const;
};

/// How one run of an operator computes.
struct IntegerMethod {
  const QuantizedInputs& inputs;
  const IntegerLoops& loops;
  /// Null if the weights are to be packed in this run.
  const int16_t* packed = nullptr;
};

const IntegerLoops& portable_integer_loops();

IntegerMatrices matmul_matrices(const Operand& weights);
void run_integer_matmul(KernelContext& context, const IntegerMethod& method);

IntegerMatrices conv_matrices(const Attributes& attributes, const Operand& weights);
void run_integer_conv(KernelContext& context, const IntegerMethod& method);

/// Part of one product.
struct IntegerBlock {
  int64_t product;
  Range rows;
  Range columns;
};

/// Products of the same sizes.
struct IntegerProducts {
  struct Placement {
    int64_t matrix;
    /// Among the rows of all products, for scales that differ by row.
    int64_t first_row;
    int64_t output_offset;
  };

  const IntegerMatrices& weights;
  int64_t count;
  int64_t rows;
  void* output;
  int64_t output_stride;
  FunctionRef<Placement(int64_t product)> place;
  /// Writes the block's rows of the left matrix, less their zero points.
  FunctionRef<void(const IntegerBlock&, int16_t* target, int64_t stride)> read_rows;
};

void multiply_integers(KernelContext& context, const IntegerMethod& method,
                       const IntegerProducts& products);

/// What turns an element of int8 or uint8 into an unsigned byte of the same order.
inline uint8_t sign_flip(DType dtype) { return dtype == DType::kInt8 ? 0x80 : 0; }

/// Reads the scales or zero points of some rows or columns, which are counted through the whole
/// batch. A parameter that is shorter than that repeats, and a null one is 0.
template <class T>
void read_lines(const Operand* parameter, Range lines, T* values) {
  const int64_t period = parameter != nullptr ? parameter->size() : 0;
  if (period <= 1) {
    std::fill_n(values, lines.size(),
                period == 0 ? T{0} : element_as<T>(parameter->dtype, parameter->data));
    return;
  }
  for (int64_t line = lines.begin; line < lines.end;) {
    const int64_t count = std::min(lines.end - line, period - line % period);
    convert(parameter->dtype, parameter->at(line % period), dtype_of<T>(),
            values + (line - lines.begin), count);
    line += count;
  }
}

/// Null if the input was left out.
inline const Operand* optional_input(const KernelContext& context, size_t index) {
  return context.has(index) ? &context.input(index) : nullptr;
}

/// Checks the element types and the output's parameters, and sets the output's element type.
void infer_quantized_types(ShapeContext& context, const QuantizedInputs& inputs,
                           bool allows_float8);

/// The output's shape by the rule of the float operator `op`, for these two inputs.
Dims shape_by_rule_of(std::string_view op, const Attributes& attributes, const Dims& input,
                      const Dims& weights);

}  // namespace tiercel
