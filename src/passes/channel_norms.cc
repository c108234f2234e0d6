// Makes one node of an instance or group norm and the arithmetic round it.
#include <cmath>

#include "ops/activation.h"
#include "ops/norms.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

using namespace pattern;

/// PyTorch writes a group norm as an instance norm of the shape [batch, groups, rest].
Replacement recognize_group_norm(const Match& match, Builder& builder) {
  const Type& picture = builder.graph().type(match["x"]);
  const Type& grouped = builder.graph().type(match["grouped"]);
  if (picture.dtype != DType::kFloat32 || !picture.shape || picture.shape->size() < 3 ||
      !grouped.has_rank(3) || match.node("norm").attributes.has(kFusedActivation)) {
    return std::nullopt;
  }
  const Dim channels = (*picture.shape)[1];
  const Dim groups = (*grouped.shape)[1];
  if ((*grouped.shape)[0] != (*picture.shape)[0] || !all_numbers({channels, groups}) ||
      groups == 0 || channels.number() % groups.number() != 0) {
    return std::nullopt;
  }
  Node norm = match.node("norm");
  norm.op = "GroupNormalization";
  norm.inputs[kNormInput] = match["x"];
  norm.attributes.set("num_groups", groups.number());
  return builder.add_node(std::move(norm), 1).front();
}

/// Takes a Mul or an Add with a number for each channel into the norm's scale and bias.
Replacement absorb_channel_constant(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  Node norm = match.node("norm");
  const Type& type = graph.type(match["norm"]);
  const Tensor& constant = *graph.constant(match["c"]);
  const Shape& own = constant.shape();
  const auto channels = static_cast<int64_t>(constant.size());
  if (type.dtype != DType::kFloat32 || norm.attributes.has(kFusedActivation) || channels == 0 ||
      (*type.shape)[1] != channels || own.size() + 1 < type.shape->size() ||
      own[own.size() + 1 - type.shape->size()] != channels) {
    return std::nullopt;
  }
  const bool multiplies = match.root().op == "Mul";
  for (const size_t input : {kNormScale, kNormBias}) {
    const std::vector<double> old = to_vector<double>(*graph.constant(norm.inputs[input]));
    std::vector<double> values = to_vector<double>(constant);
    for (size_t channel = 0; channel < values.size(); ++channel) {
      const double before = old[channel / (values.size() / old.size())];
      const double shift = input == kNormBias ? values[channel] : 0;
      values[channel] = multiplies ? before * values[channel] : before + shift;
      if (!(std::fabs(values[channel]) <= std::numeric_limits<float>::max())) {
        return std::nullopt;
      }
    }
    norm.inputs[input] = graph.add_constant(make_tensor(values, {channels}, DType::kFloat32));
  }
  return builder.add_node(std::move(norm), 1).front();
}

/// Only the kernel for channels last gains by it.
Replacement absorb_activation(const Match& match, Builder& builder) {
  Node norm = match.node("norm");
  const std::optional<Activation> activation = as_activation(builder.graph(), match.root());
  if (!activation || !norm.attributes.flag(kChannelsLast) ||
      norm.attributes.has(kFusedActivation)) {
    return std::nullopt;
  }
  norm.attributes.set(kFusedActivation, *activation);
  return builder.add_node(std::move(norm), 1).front();
}

}  // namespace

void gather_channel_norms(Graph& graph) {
  const Pattern grouped = op("Reshape", {any("x")}).as("grouped");
  const Pattern norm = one_of({"InstanceNormalization", "GroupNormalization"},
                              {any("x"), constant("scale"), constant("bias")})
                           .as("norm");
  const std::array rules{
      Rule{op("Reshape", {op("InstanceNormalization", {grouped}).as("norm")}),
           recognize_group_norm},
      Rule{norm * constant("c"), absorb_channel_constant},
      Rule{norm + constant("c"), absorb_channel_constant},
  };
  apply_rules(graph, rules);
}

void activate_channel_norms(Graph& graph) {
  const Pattern norm = one_of({"InstanceNormalization", "GroupNormalization"}).as("norm");
  apply_rules(graph, std::array{Rule{one_of({}, {norm}), absorb_activation}});
}

}  // namespace tiercel
