// Which nodes are activations, and what an activation computes.
#pragma once

#include <optional>
#include <string_view>

#include "base/activation.h"
#include "ir/graph.h"

namespace tiercel {

/// The attribute of a Conv or a MatMul that holds the activation fused into it.
inline constexpr std::string_view kFusedActivation = "tiercel.activation";

/// The identity if nothing is fused.
Activation fused_activation(const Attributes& attributes);

/// The activation of `kind`, with the parameters that ONNX's operator of that kind has.
Activation read_activation(ActivationKind kind, const Attributes& attributes);

/// The activation that an operator of one input is, if it is one.
std::optional<Activation> named_activation(std::string_view op, const Attributes& attributes);

/// The activation that a node applies to its first input, if it is one that every device has.
std::optional<Activation> as_activation(const Graph& graph, const Node& node);

/// The value of a constant that has one element.
std::optional<double> scalar_constant(const Graph& graph, ValueId id);

double activate(const Activation& activation, double x);

}  // namespace tiercel
