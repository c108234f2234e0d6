// Where MatMulInteger, QLinearMatMul, ConvInteger and QLinearConv have their inputs, how kernels
// read the parameters among them, and what the shape rules of the four share.
#pragma once

#include <cstdint>
#include <limits>

#include "ops/kernel.h"
#include "ops/shape_context.h"

namespace tiercel {

/// Where an operator has its inputs, apart from the first.
struct QuantizedInputs {
  static constexpr size_t kNone = std::numeric_limits<size_t>::max();

  size_t input_zero;
  size_t weights;
  size_t weight_zero;
  size_t input_scale;
  size_t weight_scale;
  size_t output_scale;
  size_t output_zero;
  /// Of int32, which is added to the sums.
  size_t bias = kNone;
  /// Of floats, which is added once the sums are scaled.
  size_t real_bias = kNone;
};

/// MatMulInteger and ConvInteger. ONNX has only the first four inputs, and rewrites add the others.
/// With a weight scale the output is float32: `activation(sum * scales + real_bias)`. With an
/// output scale too it is quantised, and the activation is a clamp.
inline constexpr QuantizedInputs kIntegerInputs{.input_zero = 2,
                                                .weights = 1,
                                                .weight_zero = 3,
                                                .input_scale = 4,
                                                .weight_scale = 5,
                                                .output_scale = 7,
                                                .output_zero = 8,
                                                .real_bias = 6};
/// QLinearMatMul and QLinearConv.
inline constexpr QuantizedInputs kQLinearInputs{2, 3, 5, 1, 4, 6, 7, 8};

inline const QuantizedInputs& quantized_inputs(const Node& node) {
  return node.op.starts_with("QLinear") ? kQLinearInputs : kIntegerInputs;
}

inline bool holds_bytes(const Type& type) {
  return type.dtype == DType::kUint8 || type.dtype == DType::kInt8;
}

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
