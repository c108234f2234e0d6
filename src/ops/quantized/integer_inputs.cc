#include "ops/quantized/integer_inputs.h"

#include "ops/op_def.h"

namespace tiercel {

void infer_quantized_types(ShapeContext& context, const QuantizedInputs& inputs,
                           bool allows_float8) {
  for (const size_t input : {size_t{0}, inputs.weights, inputs.output_zero}) {
    if (context.has(input)) {
      const DType dtype = context.dtype(input);
      const bool is_float8 = dtype >= DType::kFloat8E4M3FN && dtype <= DType::kFloat8E5M2FNUZ;
      require(dtype == DType::kInt8 || dtype == DType::kUint8 || (allows_float8 && is_float8),
              "expected input {} to hold int8 or uint8{}, found {}", input,
              allows_float8 ? " or float8" : "", dtype);
    }
  }
  for (const auto& [zero, owner] :
       {std::pair{inputs.input_zero, size_t{0}}, std::pair{inputs.weight_zero, inputs.weights}}) {
    if (context.has(zero)) {
      context.require_dtype(zero, context.dtype(owner));
    }
  }
  for (const size_t scale : {inputs.input_scale, inputs.weight_scale, inputs.output_scale}) {
    if (context.has(scale)) {
      context.require_float(scale);
    }
  }
  context.require_one_element(inputs.output_scale);
  context.require_one_element(inputs.output_zero);
  const DType unquantized = context.has(inputs.weight_scale) ? DType::kFloat32 : DType::kInt32;
  context.output().dtype =
      context.has(inputs.output_zero) ? context.dtype(inputs.output_zero) : unquantized;
}

Dims shape_by_rule_of(std::string_view op, const Attributes& attributes, const Dims& input,
                      const Dims& weights) {
  const std::array types{Type::tensor(DType::kFloat32, input),
                         Type::tensor(DType::kFloat32, weights)};
  const std::array inputs{ShapeInput{&types[0]}, ShapeInput{&types[1]}};
  std::array<Type, 1> outputs;
  ShapeContext context(attributes, inputs, outputs, nullptr);
  infer_outputs(*find_op(op), context);
  return *outputs[0].shape;
}

}  // namespace tiercel
