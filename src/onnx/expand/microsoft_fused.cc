// The fused float operators that ONNX Runtime writes into the models it optimises. They are taken
// apart, and our own fusions put them together again.
#include "onnx/expand/axis_runs.h"
#include "onnx/expand/formula.h"
#include "ops/matmul.h"

namespace tiercel {
namespace {

/// A fused activation, and the names that its parameters have as attributes.
struct NamedActivation {
  std::string_view op;
  std::array<std::string_view, 2> parameters = {};
};

const NamedActivation& find_activation(std::string_view name) {
  static constexpr auto kActivations = std::to_array<NamedActivation>({
      {"Clip", {"min", "max"}},
      {"Elu", {"alpha"}},
      {"HardSigmoid", {"alpha", "beta"}},
      {"HardSwish"},
      {"LeakyRelu", {"alpha"}},
      {"ParametricSoftplus", {"alpha", "beta"}},
      {"Relu"},
      {"ScaledTanh", {"alpha", "beta"}},
      {"Selu", {"alpha", "gamma"}},
      {"Sigmoid"},
      {"Softplus"},
      {"Softsign"},
      {"Tanh"},
      {"ThresholdedRelu", {"alpha"}},
  });
  for (const NamedActivation& activation : kActivations) {
    if (activation.op == name) {
      return activation;
    }
  }
  fail(ErrorCode::kUnsupported, "the fused activation '{}' is not supported", name);
}

/// The parameters are one list for a convolution, and attributes of their own for a product.
ValueId add_activation(Builder& builder, const OnnxNode& node, ValueId value) {
  const std::string_view name = node.attributes.text("activation", "");
  if (name.empty()) {
    return value;
  }
  const NamedActivation& activation = find_activation(name);
  const std::span<const float> listed = node.attributes.reals("activation_params");
  const int64_t count = std::count_if(activation.parameters.begin(), activation.parameters.end(),
                                      [](std::string_view each) { return !each.empty(); });
  require(listed.empty() || count == 0 || std::ssize(listed) == count,
          "expected {} activation_params for {}, found {}", count, name, listed.size());
  Attributes attributes;
  for (int64_t i = 0; i < count; ++i) {
    const std::string own_name = fmt::format("activation_{}", activation.parameters[i]);
    if (!listed.empty() || node.attributes.has(own_name)) {
      attributes.set(activation.parameters[i],
                     listed.empty() ? node.attributes.real(own_name, 0) : listed[i]);
    }
  }
  // Clip has its bounds as attributes up to opset 10.
  return add_standard(builder, activation.op, {value}, attributes, name == "Clip" ? 10 : 23);
}

Outputs expand_fused_conv(Builder& builder, OnnxNode& node) {
  ValueId result = add_standard(builder, "Conv", {input(node, 0), input(node, 1), node.input(2)},
                                attributes_named(node, {"auto_pad", "dilations", "group",
                                                        "kernel_shape", "pads", "strides"}));
  if (node.input(3) != kAbsent) {
    result = builder.add("Add", {result, node.input(3)});
  }
  return {add_activation(builder, node, result)};
}

Outputs expand_fused_gemm(Builder& builder, OnnxNode& node) {
  const Attributes attributes = attributes_named(node, {"alpha", "beta", "transA", "transB"});
  return {add_activation(builder, node, add_standard(builder, "Gemm", node.inputs, attributes))};
}

/// FusedMatMul and TransposeMatMul. transBatch moves the first axis to before the last.
Outputs expand_fused_matmul(Builder& builder, OnnxNode& node) {
  std::array operands{input(node, 0), input(node, 1)};
  Attributes attributes;
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::optional<int64_t> rank = rank_of(builder, operands[i]);
    if (node.attributes.flag(i == 0 ? "transBatchA" : "transBatchB")) {
      require(rank.value_or(3) >= 3,
              "expected input {} to have at least 3 axes for transBatch, found {}", i,
              builder.graph().type(operands[i]));
      operands[i] = permute_runs(builder, operands[i], {1, -1}, {1, 0, 2});
    }
    if (!node.attributes.flag(i == 0 ? "transA" : "transB")) {
      continue;
    }
    if (i == 1 && rank >= 2) {
      attributes.set(kTransposeB, 1);
    } else {
      operands[i] = permute_runs(builder, operands[i], {-2, -1}, {0, 2, 1});
    }
  }
  const float alpha = node.attributes.real("alpha", 1);
  const DType dtype = dtype_of_input(builder, node);
  // The product may be beyond what a 16-bit type holds until alpha has scaled it.
  const DType wide = alpha == 1 ? dtype : compute_dtype(dtype);
  const ValueId product = builder.add(
      "MatMul", {as_type(builder, operands[0], wide), as_type(builder, operands[1], wide)},
      attributes);
  return {as_type(builder, scale_and_shift(builder, product, alpha), dtype)};
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"com.microsoft.FusedConv", expand_fused_conv},
    {"com.microsoft.FusedGemm", expand_fused_gemm},
    {"com.microsoft.FusedMatMul", expand_fused_matmul},
    {"com.microsoft.TransposeMatMul", expand_fused_matmul},
});

}  // namespace

std::span<const Expansion> microsoft_fused_expansions() { return kExpansions; }

}  // namespace tiercel
