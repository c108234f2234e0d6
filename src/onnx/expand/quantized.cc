// The forms of QuantizeLinear and DequantizeLinear, and ONNX Runtime's quantised operators. Its
// products become integer ones; the others dequantise, compute in float32 and quantise again.
#include "onnx/expand/axis_runs.h"
#include "onnx/expand/formula.h"
#include "ops/quantized/quantize.h"

namespace tiercel {
namespace {

constexpr std::string_view kDomain = "com.microsoft.";

bool is_one_number(const Builder& builder, ValueId value) {
  const std::optional<Dims> shape =
      value != kAbsent ? builder.graph().type(value).shape : std::nullopt;
  return shape && (shape->empty() || *shape == Dims{1});
}

/// QuantizeLinear and DequantizeLinear, of either domain.
Outputs expand_linear(Builder& builder, OnnxNode& node) {
  const bool quantizes = node.op.ends_with("QuantizeLinear");
  const DType scale = builder.graph().type(input(node, 1)).dtype;
  if (quantizes && node.opset < 23 && is_float(scale)) {
    // The precision of the division was open until then, and ONNX Runtime's is float32.
    node.attributes.set("precision", static_cast<int64_t>(compute_dtype(scale)));
  }
  const bool is_elementwise =
      std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                  [&](ValueId parameter) { return is_one_number(builder, parameter); });
  if (quantizes) {
    node.op = is_elementwise ? kQuantizeTensorOp : "QuantizeLinear";
  } else {
    node.op = is_elementwise ? kDequantizeTensorOp : "DequantizeLinear";
  }
  return add_as_is(builder, node);
}

/// The tensor at input `first` as float32. Its scale and zero point follow it.
ValueId dequantized(Builder& builder, const OnnxNode& node, size_t first) {
  return add_standard(builder, "DequantizeLinear",
                      {input(node, first), input(node, first + 1), node.input(first + 2)});
}

/// Quantises by the scale at input `first` and the zero point after it, to the type of input
/// `like`.
Outputs quantized(Builder& builder, const OnnxNode& node, ValueId value, size_t first,
                  size_t like = 0) {
  const DType dtype = builder.graph().type(input(node, like)).dtype;
  return {add_standard(builder, "QuantizeLinear",
                       {value, input(node, first), node.input(first + 1)},
                       {{"output_dtype", static_cast<int64_t>(dtype)}})};
}

/// "Add" for com.microsoft.QLinearAdd.
std::string_view float_op_of(const OnnxNode& node) {
  return node.op.substr(kDomain.size() + std::string_view("QLinear").size());
}

Outputs expand_binary(Builder& builder, OnnxNode& node) {
  const ValueId result = builder.add(
      float_op_of(node), {dequantized(builder, node, 0), dequantized(builder, node, 3)});
  return quantized(builder, node, result, 6);
}

/// The attributes mean what they do for the float operator. Only Softmax names its opset.
Outputs expand_unary(Builder& builder, OnnxNode& node) {
  Attributes attributes = attributes_named(node, {"alpha", "axes", "keepdims"});
  attributes.set("axis", node.attributes.integer("axis", -1));
  const ValueId result = add_standard(builder, float_op_of(node), {dequantized(builder, node, 0)},
                                      attributes, node.attributes.integer("opset", 13));
  return quantized(builder, node, result, 3);
}

Outputs expand_where(Builder& builder, OnnxNode& node) {
  const ValueId result = builder.add(
      "Where", {input(node, 0), dequantized(builder, node, 1), dequantized(builder, node, 4)});
  return quantized(builder, node, result, 7, 1);
}

/// Parts are quantised before they are joined, when they are a quarter of the size.
Outputs expand_concat(Builder& builder, OnnxNode& node) {
  require(node.inputs.size() >= 5 && node.inputs.size() % 3 == 2,
          "expected 2 inputs and then 3 for each part, found {}", node.inputs.size());
  std::vector<ValueId> parts;
  for (size_t first = 2; first < node.inputs.size(); first += 3) {
    parts.push_back(quantized(builder, node, dequantized(builder, node, first), 0, first).front());
  }
  return {builder.add("Concat", parts, attributes_named(node, {"axis"}))};
}

/// Applies `expand`, which takes pictures in ONNX's order, to ones whose channels may be last. The
/// two Transposes cancel against those of the layout pass.
Outputs in_onnx_order(Builder& builder, OnnxNode& node, Outputs (*expand)(Builder&, OnnxNode&)) {
  if (!node.attributes.flag("channels_last", node.op.ends_with("NhwcMaxPool"))) {
    return expand(builder, node);
  }
  const ValueId pictures = input(node, 0);
  require(rank_of(builder, pictures).value_or(3) >= 3,
          "expected an input of at least 3 axes, found {}", builder.graph().type(pictures));
  node.inputs[0] = permute_runs(builder, pictures, {1, -1}, {0, 2, 1});
  return {permute_runs(builder, expand(builder, node).front(), {1, 2}, {0, 2, 1})};
}

Attributes window_attributes(const OnnxNode& node) {
  return attributes_named(node, {"auto_pad", "ceil_mode", "count_include_pad", "dilations", "group",
                                 "kernel_shape", "pads", "strides"});
}

Outputs expand_average_pool(Builder& builder, OnnxNode& node) {
  return in_onnx_order(builder, node, [](Builder& builder, OnnxNode& node) {
    const ValueId pooled = add_standard(builder, float_op_of(node), {dequantized(builder, node, 0)},
                                        window_attributes(node));
    return quantized(builder, node, pooled, 3);
  });
}

/// QLinearConv and NhwcMaxPool.
Outputs expand_integer_window(Builder& builder, OnnxNode& node) {
  return in_onnx_order(builder, node, [](Builder& builder, OnnxNode& node) {
    const std::string_view op = node.op.ends_with("Conv") ? "QLinearConv" : "MaxPool";
    return Outputs{add_standard(builder, op, node.inputs, window_attributes(node))};
  });
}

/// y = alpha * a_scale * b_scale * (a @ b + c), which is quantised if it is given a scale.
Outputs expand_gemm(Builder& builder, OnnxNode& node) {
  const auto matrix = [&](size_t index, std::string_view flag) {
    const Integers order = node.attributes.flag(flag) ? Integers{1, 0} : Integers{0, 1};
    return builder.add("Transpose", {input(node, index)}, {{"perm", order}});
  };
  ValueId sums =
      add_standard(builder, "MatMulInteger",
                   {matrix(0, "transA"), matrix(3, "transB"), node.input(2), node.input(5)});
  if (node.input(6) != kAbsent) {
    sums = builder.add("Add", {sums, node.input(6)});
  }
  const ValueId a_scale =
      scale_and_shift(builder, input(node, 1), node.attributes.real("alpha", 1));
  ValueId scale = builder.add("Mul", {a_scale, input(node, 4)});
  if (node.input(7) != kAbsent) {
    scale = builder.add("Div", {scale, node.input(7)});
  }
  const ValueId result = builder.add("Mul", {builder.cast(sums, DType::kFloat32), scale});
  if (node.input(7) == kAbsent) {
    return {result};
  }
  return {add_standard(builder, "QuantizeLinear",
                       {result, builder.scalar(1, DType::kFloat32), input(node, 8)})};
}

/// Its inputs are a, b, their two scales, their two zero points, and a bias.
Outputs expand_matmul_to_float(Builder& builder, OnnxNode& node) {
  const auto as_float = [&](ValueId value) { return as_type(builder, value, DType::kFloat32); };
  const ValueId sums = add_standard(builder, "MatMulInteger",
                                    {input(node, 0), input(node, 1), node.input(4), node.input(5)});
  const ValueId scale = builder.add("Mul", {as_float(input(node, 2)), as_float(input(node, 3))});
  ValueId result = builder.add("Mul", {as_float(sums), scale});
  if (node.input(6) != kAbsent) {
    result = builder.add("Add", {result, as_float(node.input(6))});
  }
  return {as_type(builder, result, builder.graph().type(input(node, 2)).dtype)};
}

Outputs expand_dynamic_matmul(Builder& builder, OnnxNode& node) {
  Node quantize;
  quantize.op = "DynamicQuantizeLinear";
  quantize.inputs = {input(node, 0)};
  const Outputs a = builder.add_node(quantize, 3);
  node.inputs = {a[0], input(node, 1), a[1], input(node, 2), a[2], node.input(3), node.input(4)};
  return expand_matmul_to_float(builder, node);
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"DequantizeLinear", expand_linear},
    {"QuantizeLinear", expand_linear},
    {"com.microsoft.DequantizeLinear", expand_linear},
    {"com.microsoft.DynamicQuantizeMatMul", expand_dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", expand_matmul_to_float},
    {"com.microsoft.NhwcMaxPool", expand_integer_window},
    {"com.microsoft.QGemm", expand_gemm},
    {"com.microsoft.QLinearAdd", expand_binary},
    {"com.microsoft.QLinearAveragePool", expand_average_pool},
    {"com.microsoft.QLinearConcat", expand_concat},
    {"com.microsoft.QLinearConv", expand_integer_window},
    {"com.microsoft.QLinearGlobalAveragePool", expand_average_pool},
    {"com.microsoft.QLinearLeakyRelu", expand_unary},
    {"com.microsoft.QLinearMul", expand_binary},
    {"com.microsoft.QLinearReduceMean", expand_unary},
    {"com.microsoft.QLinearSigmoid", expand_unary},
    {"com.microsoft.QLinearSoftmax", expand_unary},
    {"com.microsoft.QLinearWhere", expand_where},
    {"com.microsoft.QuantizeLinear", expand_linear},
});

}  // namespace

std::span<const Expansion> quantized_expansions() { return kExpansions; }

}  // namespace tiercel
