#include "ops/activation.h"

#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "ops/elementwise.h"

namespace tiercel {
namespace {

using Kind = ActivationKind;

double clamp(double x, double low, double high) { return smaller(larger(x, low), high); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// x * tanh(softplus(x)), with one exponential. Beyond 20 the factor rounds to 1.
double mish(double x) {
  const double power = std::exp(x);
  const double numerator = power * (power + 2);
  return x > 20 ? x : x * numerator / (numerator + 2);
}

/// A bound of Clip, Min or Max, if it is a constant that a float holds and that adds no axes.
std::optional<float> bound(const Graph& graph, const Node& node, size_t input) {
  const std::optional<double> value = scalar_constant(graph, node.inputs[input]);
  const bool fits = value && static_cast<float>(*value) == *value &&
                    graph.type(node.inputs[0]).is_same_tensor_type(graph.type(node.outputs[0]));
  return fits ? std::optional(static_cast<float>(*value)) : std::nullopt;
}

std::optional<Activation> clamp_between(std::optional<float> low, std::optional<float> high) {
  return low && high ? std::optional(Activation{Kind::kClamp, *low, *high}) : std::nullopt;
}

}  // namespace

Activation fused_activation(const Attributes& attributes) {
  const auto* activation = attributes.find<Activation>(kFusedActivation);
  return activation != nullptr ? *activation : Activation{};
}

std::optional<double> scalar_constant(const Graph& graph, ValueId id) {
  const Tensor* tensor = graph.constant(id);
  if (tensor == nullptr || tensor->size() != 1 || !is_numeric(tensor->dtype())) {
    return std::nullopt;
  }
  return element_as<double>(tensor->dtype(), tensor->data());
}

Activation read_activation(Kind kind, const Attributes& attributes) {
  switch (kind) {
    case Kind::kLeakyRelu:
      return {kind, attributes.real("alpha", 0.01F), 0};
    case Kind::kHardSigmoid:
      return {kind, attributes.real("alpha", 0.2F), attributes.real("beta", 0.5F)};
    case Kind::kSwish:
      return {kind, attributes.real("alpha", 1), 0};
    case Kind::kElu:
      return {kind, attributes.real("alpha", 1), 1};
    default:
      return {kind, 0, 0};
  }
}

std::optional<Activation> named_activation(std::string_view op, const Attributes& attributes) {
  if (op == "Relu") {
    return clamp_between(0.0F, kInfinity);
  }
  if (op == "Gelu") {
    const bool exact = attributes.choice("approximate", {"none", "tanh"}) == 0;
    return read_activation(exact ? Kind::kGelu : Kind::kTanhGelu, attributes);
  }
  if (op == "Selu") {
    return Activation{Kind::kElu, attributes.real("alpha", 1.6732632F),
                      attributes.real("gamma", 1.050701F)};
  }
  constexpr auto kNamed = std::to_array<std::pair<std::string_view, Kind>>({
      {"Elu", Kind::kElu},
      {"Exp", Kind::kExp},
      {"HardSigmoid", Kind::kHardSigmoid},
      {"HardSwish", Kind::kHardSwish},
      {"LeakyRelu", Kind::kLeakyRelu},
      {"Mish", Kind::kMish},
      {"Sigmoid", Kind::kSigmoid},
      {"Swish", Kind::kSwish},
      {"Tanh", Kind::kTanh},
  });
  for (const auto& [name, kind] : kNamed) {
    if (op == name) {
      return read_activation(kind, attributes);
    }
  }
  return std::nullopt;
}

std::optional<Activation> as_activation(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.inputs[0] == kAbsent ||
      !is_float(graph.type(node.inputs[0]).dtype)) {
    return std::nullopt;
  }
  if (node.op == "Clip") {
    return clamp_between(bound(graph, node, 1), bound(graph, node, 2));
  }
  if (node.op == "Max") {
    return clamp_between(bound(graph, node, 1), kInfinity);
  }
  if (node.op == "Min") {
    return clamp_between(-kInfinity, bound(graph, node, 1));
  }
  const std::optional<Activation> named = named_activation(node.op, node.attributes);
  return named && named->kind <= Kind::kExp ? named : std::nullopt;
}

double activate(const Activation& activation, double x) {
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case Kind::kClamp:
      return clamp(x, alpha, beta);
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kHardSigmoid:
      return clamp(alpha * x + beta, 0, 1);
    case Kind::kHardSwish:
      return x * clamp(x / 6 + 0.5, 0, 1);
    case Kind::kSigmoid:
      return sigmoid(x);
    case Kind::kSwish:
      return x * sigmoid(alpha * x);
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kGelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Kind::kTanhGelu:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Kind::kElu:
      return beta * (x < 0 ? alpha * std::expm1(x) : x);
    case Kind::kMish:
      return mish(x);
    default:
      return std::exp(x);
  }
}

}  // namespace tiercel
