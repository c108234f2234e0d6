#include "ops/activation.h"
#include "ops/movement.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "passes/views.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

using namespace pattern;

constexpr int64_t kMaxShuffledChannels = 1 << 16;

Sizes permutation_of(const Graph& graph, const Node& transpose) {
  return permutation(transpose.attributes, graph.type(transpose.outputs[0]).shape->size());
}

Replacement merge_transposes(const Match& match, Builder& builder) {
  if (!builder.graph().type(match["first"]).shape) {
    return std::nullopt;
  }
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
  if (!builder.graph().type(match["x"]).shape) {
    return std::nullopt;
  }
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

/// A channel shuffle, as a Gather, works in either layout.
Replacement shuffle_as_gather(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Type& picture = graph.type(match["x"]);
  const Type& grouped = graph.type(match["grouped"]);
  if (!picture.has_rank(4) || !grouped.has_rank(5) ||
      permutation_of(graph, match.node("swapped")) != Sizes{0, 2, 1, 3, 4}) {
    return std::nullopt;
  }
  const Dims& x = *picture.shape;
  const Dim groups = (*grouped.shape)[1];
  const Dim members = (*grouped.shape)[2];
  if (!all_numbers({groups, members}) ||
      *grouped.shape != Dims{x[0], groups, members, x[2], x[3]} || x[1] != groups * members ||
      x[1].number() > kMaxShuffledChannels) {
    return std::nullopt;
  }
  Integers sources;
  for (int64_t channel = 0; channel < x[1].number(); ++channel) {
    sources.push_back(channel % groups.number() * members.number() + channel / groups.number());
  }
  return builder.add("Gather", {match["x"], builder.integers(sources)}, {{"axis", 1}});
}

/// Sizes that depend on data are read at run time, which is no reason to make the copy.
Replacement shape_before_transpose(const Match& match, Builder& builder) {
  const Attributes& attributes = match.root().attributes;
  if (!builder.graph().type(match["x"]).shape || attributes.integer("start", 0) != 0 ||
      attributes.has("end")) {
    return std::nullopt;
  }
  const Integers order = to_shape(permutation_of(builder.graph(), match.node("moved")));
  return builder.add("Gather", {builder.add("Shape", {match["x"]}), builder.integers(order)});
}

/// The driver accepts this only where the node changes neither type nor shape.
Replacement first_input(const Match& match, Builder& /*builder*/) { return match["x"]; }

/// An Expand to sizes that its input has already can neither change it nor fail.
Replacement drop_idle_expand(const Match& match, Builder& builder) {
  const std::optional<Dims>& shape = builder.graph().type(match["x"]).shape;
  const std::optional<Dims> target = known_integers(builder.graph(), match["sizes"]);
  const bool is_idle = shape && target && target->size() <= shape->size() &&
                       std::equal(target->begin(), target->end(), shape->end() - target->size(),
                                  [](Dim wanted, Dim own) { return wanted == 1 || wanted == own; });
  return is_idle ? Replacement(match["x"]) : std::nullopt;
}

/// PyTorch exports the test on float64, in which a GPU would not do it.
Replacement test_before_widening(const Match& match, Builder& builder) {
  const DType narrow = builder.graph().type(match["x"]).dtype;
  if (builder.graph().type(match["wide"]).dtype != DType::kFloat64 ||
      (narrow != DType::kFloat16 && narrow != DType::kFloat32)) {
    return std::nullopt;
  }
  return builder.add("IsInf", {match["x"]}, match.root().attributes);
}

/// Exporters write `x[:, :n]` with a Slice for each axis. With a negative step one would reverse
/// it.
Replacement whole_slice(const Match& match, Builder& builder) {
  const ValueId given = match.root().input(4);
  const Tensor* steps = builder.graph().constant(given);
  const bool runs_forward =
      given == kAbsent ||
      (steps != nullptr && to_vector<int64_t>(*steps) == Integers(steps->size(), 1));
  return runs_forward ? Replacement(match["x"]) : std::nullopt;
}

/// That is an activation, which a convolution can take in.
Replacement one_slope_as_leaky_relu(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const std::optional<double> slope = scalar_constant(graph, match["slope"]);
  return slope && graph.type(match["x"]).dtype == DType::kFloat32
             ? Replacement(
                   builder.add("LeakyRelu", {match["x"]}, {{"alpha", static_cast<float>(*slope)}}))
             : std::nullopt;
}

Replacement single_part(const Match& match, Builder& /*builder*/) {
  return match.root().inputs.size() == 1 ? Replacement(match["x"]) : std::nullopt;
}

}  // namespace

void simplify(Graph& graph) {
  const Pattern x = any("x");
  const std::array rules{
      Rule{op("Transpose", {op("Transpose", {x}).as("first")}), merge_transposes,
           Sharing::kAllowed},
      Rule{op("Transpose", {x}), transpose_as_view},
      Rule{one_of({"Cast", "Flatten", "Reshape"}, {x}), first_input},
      Rule{one_of({"Expand", "Tile"}, {x, constant("sizes")}), first_input},
      Rule{op("Expand", {x, any("sizes")}), drop_idle_expand},
      Rule{op("Reshape", {op("Transpose", {op("Reshape", {x}).as("grouped")}).as("swapped")}),
           shuffle_as_gather},
      Rule{op("Shape", {op("Transpose", {x}).as("moved")}), shape_before_transpose,
           Sharing::kAllowed},
      Rule{op("Concat", {x}), single_part},
      Rule{op("Slice", {x, constant("starts"), constant("ends")}), whole_slice},
      Rule{op("PRelu", {x, constant("slope")}), one_slope_as_leaky_relu},
      Rule{op("IsInf", {op("Cast", {x}).as("wide")}), test_before_widening},
  };
  apply_rules(graph, rules);
}

}  // namespace tiercel
