// Gelu and Mish are gathered from their formulas, and merged into the product before them.
#include <cmath>
#include <numbers>

#include "ops/activation.h"
#include "ops/quantized/block_matmul.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace tiercel {
namespace {

using namespace pattern;

/// Exporters round the same number in different ways, but not beyond a float's last digits.
bool is_near(const Match& match, std::string_view label, double wanted) {
  const std::optional<double> value = scalar_constant(*match.graph, match[label]);
  return value && std::fabs(*value / wanted - 1) < 2e-7;
}

bool is_float32(const Match& match, std::string_view label) {
  return match.graph->type(match[label]).dtype == DType::kFloat32;
}

Replacement make_gelu(const Match& match, Builder& builder) {
  const double root = std::numbers::sqrt2;
  const bool fits = is_near(match, "c", match.node("scaled").op == "Div" ? root : 1 / root);
  return fits && is_float32(match, "x") ? Replacement(builder.add("Gelu", {match["x"]}))
                                        : std::nullopt;
}

Replacement make_tanh_gelu(const Match& match, Builder& builder) {
  if (!is_near(match, "c", std::sqrt(2 / std::numbers::pi)) || !is_near(match, "k", 0.044715) ||
      !is_float32(match, "x")) {
    return std::nullopt;
  }
  return builder.add("Gelu", {match["x"]}, {{"approximate", std::string("tanh")}});
}

Replacement make_mish(const Match& match, Builder& builder) {
  return is_float32(match, "x") ? Replacement(builder.add("Mish", {match["x"]})) : std::nullopt;
}

Replacement make_scaled_swish(const Match& match, Builder& builder) {
  const std::optional<double> slope = scalar_constant(builder.graph(), match["c"]);
  if (!slope || !is_float32(match, "x")) {
    return std::nullopt;
  }
  return builder.add("Swish", {match["x"]}, {{"alpha", static_cast<float>(*slope)}});
}

Replacement activate_after_product(const Match& match, Builder& builder) {
  const std::optional<Activation> activation =
      named_activation(match.root().op, match.root().attributes);
  if (!activation || !is_float32(match, "host") ||
      match.node("host").attributes.has(kFusedActivation)) {
    return std::nullopt;
  }
  Node host = match.node("host");
  host.attributes.set(kFusedActivation, *activation);
  return builder.add_node(std::move(host), 1).front();
}

}  // namespace

void fuse_host_activations(Graph& graph) {
  const Pattern x = any("x");
  const Pattern c = constant("c");
  const Pattern half = scalar(0.5);
  std::vector<Rule> rules{
      {x * op("Tanh", {op("Softplus", {x})}), make_mish},
      {x * op("Sigmoid", {x * c}), make_scaled_swish},
      {one_of({}, {one_of({"Conv", "ConvInteger", "ConvTranspose", "MatMul", "MatMulInteger",
                           kBlockMatMulOp})
                       .as("host")}),
       activate_after_product},
  };
  const auto add_gelu = [&](const Pattern& gate, auto rewrite) {
    for (const Pattern& formula :
         {x * gate * half, x * half * gate, x * (gate * half), x * gate / scalar(2)}) {
      rules.push_back({formula, rewrite});
    }
  };
  const Pattern one = scalar(1);
  add_gelu(op("Erf", {(x / c).as("scaled")}) + one, make_gelu);
  add_gelu(op("Erf", {(x * c).as("scaled")}) + one, make_gelu);
  // TensorFlow's erfc(-x * c).
  add_gelu(op("Sub", {one, op("Erf", {(op("Neg", {x}) * c).as("scaled")})}), make_gelu);
  const Pattern k = constant("k");
  for (const Pattern& cube : {op("Pow", {x, scalar(3)}) * k, x * x * x * k, x * k * x * x}) {
    add_gelu(op("Tanh", {(x + cube) * c}) + one, make_tanh_gelu);
  }
  add_gelu(op("Tanh", {x * c * (x * k * x + one)}) + one, make_tanh_gelu);
  apply_rules(graph, rules);
}

}  // namespace tiercel
