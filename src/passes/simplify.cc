#include "ops/movement.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace tiercel {
namespace {

using namespace pattern;

Sizes permutation_of(const Graph& graph, const Node& transpose) {
  return permutation(transpose.attributes, graph.type(transpose.outputs[0]).shape->size());
}

Replacement merge_transposes(const Match& match, Builder& builder) {
  const Sizes first = permutation_of(builder.graph(), match.node("first"));
  Integers order;
  for (const int64_t axis : permutation_of(builder.graph(), match.root())) {
    order.push_back(first[axis]);
  }
  return builder.add("Transpose", {match["x"]}, {{"perm", order}});
}

/// A Transpose that moves only axes of size 1 leaves the elements in their order.
Replacement transpose_as_view(const Match& match, Builder& builder) {
  const Sizes order = permutation_of(builder.graph(), match.root());
  if (std::is_sorted(order.begin(), order.end())) {
    return match["x"];
  }
  const Dims& shape = *builder.graph().type(match["x"]).shape;
  Integers old_units;
  Integers new_units;
  Integers others;
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) {
    if (shape[order[axis]] == 1) {
      old_units.push_back(order[axis]);
      new_units.push_back(axis);
    } else {
      others.push_back(order[axis]);
    }
  }
  if (!std::is_sorted(others.begin(), others.end())) {
    return std::nullopt;
  }
  const ValueId squeezed = builder.add("Squeeze", {match["x"], builder.integers(old_units)});
  return builder.add("Unsqueeze", {squeezed, builder.integers(new_units)});
}

/// The driver accepts this only where the node changes neither type nor shape.
Replacement first_input(const Match& match, Builder& /*builder*/) { return match["x"]; }

Replacement single_part(const Match& match, Builder& /*builder*/) {
  return match.root().inputs.size() == 1 ? Replacement(match["x"]) : std::nullopt;
}

}  // namespace

void simplify(Graph& graph) {
  const Pattern x = any("x");
  const std::array rules{
      Rule{op("Transpose", {op("Transpose", {x}).as("first")}), merge_transposes, Sharing::kAllowed},
      Rule{op("Transpose", {x}), transpose_as_view},
      Rule{one_of({"Cast", "Expand", "Flatten", "Reshape", "Tile"}, {x}), first_input},
      Rule{op("Concat", {x}), single_part},
  };
  apply_rules(graph, rules);
}

}  // namespace tiercel
