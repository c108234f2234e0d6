// Work that norms and matrix products do on the side, which saves a kernel and a pass over memory.
#include "ops/activation.h"
#include "ops/matmul.h"
#include "ops/norms.h"
#include "ops/quantized/block_matmul.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace tiercel {
namespace {

using namespace pattern;

/// Replaces the matched nodes with `node`, if they all have that place.
Replacement merge_into(Node node, Place place, const Match& match, Builder& builder) {
  const auto is_placed = [&](NodeId id) { return match.graph->node(id).place == place; };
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

template <Place kPlace>
Replacement add_before_norm(const Match& match, Builder& builder) {
  Node norm = match.root();
  const Type& x = match.graph->type(match["x"]);
  const bool fits = kPlace == Place::kHost
                        ? are_alike(match, "x", "y") && x.dtype == DType::kFloat32
                        : are_probably_alike(x, match.graph->type(match["y"]));
  if (norm.input(kNormAddend) != kAbsent || !fits) {
    return std::nullopt;
  }
  norm.inputs[kNormInput] = match["x"];
  norm.set_input(kNormAddend, match["y"]);
  return merge_into(std::move(norm), kPlace, match, builder);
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
  return merge_into(std::move(norm), Place::kDevice, match, builder);
}

template <Place kPlace>
Replacement add_after_product(const Match& match, Builder& builder) {
  Node product = match.node("product");
  if (product.input(kMatMulAddend) != kAbsent || product.attributes.has(kFusedActivation) ||
      !are_alike(match, "product", "y") ||
      (kPlace == Place::kHost && match.graph->type(match["y"]).dtype != DType::kFloat32)) {
    return std::nullopt;
  }
  product.set_input(kMatMulAddend, match["y"]);
  return merge_into(std::move(product), kPlace, match, builder);
}

Pattern norm_of_sum() {
  return one_of({"LayerNormalization", "RMSNormalization"}, {any("x") + any("y")});
}

}  // namespace

// A norm has the first choice of a sum, since a library may decline to add it to a product.
void merge_side_work(Graph& graph) {
  const Pattern y = any("y");
  const std::array norm_rules{
      Rule{norm_of_sum(), add_before_norm<Place::kDevice>},
      Rule{one_of({}, {one_of({}).as("norm")}), activate_after_norm},
  };
  apply_rules(graph, norm_rules);
  apply_rules(graph,
              std::array{Rule{op("MatMul").as("product") + y, add_after_product<Place::kDevice>}});
}

void merge_host_residuals(Graph& graph) {
  const std::array rules{
      Rule{one_of({"MatMul", kBlockMatMulOp}).as("product") + any("y"),
           add_after_product<Place::kHost>},
      Rule{norm_of_sum(), add_before_norm<Place::kHost>},
  };
  apply_rules(graph, rules);
}

}  // namespace tiercel
