// Work that a device's norms and matrix products do on the side, which saves it a kernel.
#include "ops/activation.h"
#include "ops/matmul.h"
#include "ops/norms.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace tiercel {
namespace {

using namespace pattern;

/// Replaces the matched nodes with `node`, if they are all the device's.
Replacement merge_into(Node node, const Match& match, Builder& builder) {
  const auto is_placed = [&](NodeId id) { return match.graph->node(id).place == Place::kDevice; };
  if (!std::ranges::all_of(match.nodes, is_placed)) {
    return std::nullopt;
  }
  return builder.add_node(std::move(node), 1).front();
}

bool are_alike(const Match& match, std::string_view first, std::string_view second) {
  return match.graph->type(match[first]).is_same_tensor_type(match.graph->type(match[second]));
}

/// A residual's free sizes have often been through Reshapes that hide their being equal.
bool are_probably_alike(const Type& x, const Type& y) {
  const auto fit = [](Dim a, Dim b) { return a == b || (!a.is_number() && !b.is_number()); };
  return x.shape && y.shape && x.shape->size() <= kMaxAddendRank &&
         std::ranges::equal(*x.shape, *y.shape, fit);
}

Replacement add_before_norm(const Match& match, Builder& builder) {
  Node norm = match.root();
  if (norm.input(kNormAddend) != kAbsent ||
      !are_probably_alike(match.graph->type(match["x"]), match.graph->type(match["y"]))) {
    return std::nullopt;
  }
  norm.inputs[kNormInput] = match["x"];
  norm.set_input(kNormAddend, match["y"]);
  return merge_into(std::move(norm), match, builder);
}

Replacement activate_after_norm(const Match& match, Builder& builder) {
  Node norm = match.node("norm");
  if (!is_channel_norm(norm.op) || norm.attributes.has(kFusedActivation)) {
    return std::nullopt;
  }
  const std::optional<Activation> activation = as_activation(builder.graph(), match.root());
  if (!activation) {
    return std::nullopt;
  }
  norm.attributes.set(kFusedActivation, *activation);
  return merge_into(std::move(norm), match, builder);
}

Replacement add_after_product(const Match& match, Builder& builder) {
  Node product = match.node("product");
  if (product.input(kMatMulAddend) != kAbsent || product.attributes.has(kFusedActivation) ||
      !are_alike(match, "product", "y")) {
    return std::nullopt;
  }
  product.set_input(kMatMulAddend, match["y"]);
  return merge_into(std::move(product), match, builder);
}

}  // namespace

// A norm has the first choice of a sum, since a library may decline to add it to a product.
void merge_side_work(Graph& graph) {
  const Pattern y = any("y");
  const std::array norm_rules{
      Rule{one_of({"LayerNormalization", "RMSNormalization"}, {any("x") + y}), add_before_norm},
      Rule{one_of({}, {one_of({}).as("norm")}), activate_after_norm},
  };
  apply_rules(graph, norm_rules);
  apply_rules(graph, std::array{Rule{op("MatMul").as("product") + y, add_after_product}});
}

}  // namespace tiercel
