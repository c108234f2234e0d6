// Old forms of mathematical and indexing operators, and those that are made of others.
#include "onnx/expansion.h"
#include "ops/activation.h"
#include "ops/indexing.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

Outputs expand_selu(Builder& builder, OnnxNode& node) {
  if (node.opset < 6) {
    node.attributes.set("alpha", node.attributes.real("alpha", 1.6732F));
    node.attributes.set("gamma", node.attributes.real("gamma", 1.0507F));
  }
  return add_as_is(builder, node);
}

Outputs expand_top_k(Builder& builder, OnnxNode& node) {
  if (const auto* k = node.attributes.find<int64_t>("k"); k != nullptr && node.inputs.size() < 2) {
    node.set_input(1, builder.integers({*k}));
  }
  return add_as_is(builder, node);
}

Outputs expand_log_cum_sum_exp(Builder& builder, OnnxNode& node) {
  require(node.inputs.size() == 1, "expected 1 input, found {}", node.inputs.size());
  const ValueId axis = builder.integers({node.attributes.integer("axis", 0)});
  return {builder.add(node.op, {input(node, 0), axis})};
}

Outputs expand_hamming_window(Builder& builder, OnnxNode& node) {
  if (node.opset >= 29) {
    node.attributes.set("alpha", node.attributes.real("alpha", 0.54F));
    node.attributes.set("beta", node.attributes.real("beta", 0.46F));
  }
  return add_as_is(builder, node);
}

/// SwiGLU and GeGLU.
Outputs expand_gated_unit(Builder& builder, OnnxNode& node) {
  require(node.inputs.size() == 2, "expected 2 inputs, found {}", node.inputs.size());
  const Type gate = builder.graph().type(input(node, 0));
  const Type value = builder.graph().type(input(node, 1));
  require(!gate.shape || !value.shape || std::ranges::equal(*gate.shape, *value.shape, may_equal),
          "expected inputs of one shape, found {} and {}", gate, value);
  const std::string_view activation = node.op == "SwiGLU" ? "Swish" : "Gelu";
  const ValueId activated = builder.add(activation, {input(node, 0)}, node.attributes);
  return {builder.add("Mul", {activated, input(node, 1)})};
}

Outputs expand_one_hot(Builder& builder, OnnxNode& node) {
  if (node.opset < 11) {
    node.attributes.set(kNoNegativeIndices, 1);
  }
  return add_as_is(builder, node);
}

Outputs expand_scatter(Builder& builder, OnnxNode& node) {
  node.op = "ScatterElements";
  return add_as_is(builder, node);
}

Outputs expand_cross_entropy(Builder& builder, OnnxNode& node) {
  const ValueId logarithms = builder.add("LogSoftmax", {input(node, 0)}, {{"axis", 1}});
  node.op = "NegativeLogLikelihoodLoss";
  node.inputs[0] = logarithms;
  node.output_count = 1;
  return {add_as_is(builder, node).front(), logarithms};
}

/// Only a node that may be in training mode stays. Before opset 7 that is one with `is_test` set
/// to 0: exporters of models for inference often left the attribute out.
Outputs expand_dropout(Builder& builder, OnnxNode& node) {
  const ValueId x = input(node, 0);
  if (node.opset < 7 && !node.attributes.flag("is_test", true)) {
    node.set_input(1, builder.scalar(node.attributes.real("ratio", 0.5), DType::kFloat32));
    node.set_input(2, builder.scalar(1, DType::kBool));
  }
  const DType mask = node.opset < 10 ? dtype_of_input(builder, node) : DType::kBool;
  const ValueId training = node.input(2);
  if (training != kAbsent && scalar_constant(builder.graph(), training) != 0.0) {
    Outputs outputs = add_as_is(builder, node);
    if (outputs.size() > 1 && mask != DType::kBool) {
      outputs[1] = builder.cast(outputs[1], mask);
    }
    return outputs;
  }
  if (node.output_count < 2) {
    return {x};
  }
  return {x, builder.add("ConstantOfShape", {builder.add("Shape", {x})},
                         {{"value", make_tensor<float>({1}, {1}, mask)}})};
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"Dropout", expand_dropout},
    {"GeGLU", expand_gated_unit},
    {"HammingWindow", expand_hamming_window},
    {"LogCumSumExp", expand_log_cum_sum_exp},
    {"OneHot", expand_one_hot},
    {"Scatter", expand_scatter},
    {"Selu", expand_selu},
    {"SoftmaxCrossEntropyLoss", expand_cross_entropy},
    {"SwiGLU", expand_gated_unit},
    {"TopK", expand_top_k},
});

}  // namespace

std::span<const Expansion> mathematics_expansions() { return kExpansions; }

}  // namespace tiercel
