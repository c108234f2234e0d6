// Rewrites that spare the host passes over memory, once the layout has been chosen.
#include <algorithm>

#include "ops/op_def.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "passes/rearrangement.h"
#include "passes/views.h"

namespace tiercel {
namespace {

using namespace pattern;

/// How many views in a row are looked through.
constexpr int kMaxSteps = 8;
/// From this many taps on, two passes over a picture cost less than one with the whole window.
constexpr int64_t kSeparableTaps = 25;

/// A rearrangement of `source` that stands for several.
struct Merged {
  ValueId source;
  Rearrangement rearrangement;
  /// Whether those that it stands for would go away.
  bool is_exclusive;
  Origin origin;
};

/// Merges `next` with the rearrangement that `value` is the result of, or a view of that.
std::optional<Merged> merge_with_producer(const Graph& graph, ValueId value,
                                          const Rearrangement& next) {
  bool is_exclusive = true;
  Origin origin;
  for (int step = 0; step < kMaxSteps && graph.value(value).producer != kAbsent; ++step) {
    const Node& node = graph.node(graph.value(value).producer);
    is_exclusive = is_exclusive && sole_reader(graph, value) != nullptr;
    origin.merge(node.origin);
    if (const std::optional<Rearrangement> first = Rearrangement::of(graph, node)) {
      const std::optional<Rearrangement> both = first->then(next);
      return both ? std::optional<Merged>({node.inputs[0], *both, is_exclusive, origin})
                  : std::nullopt;
    }
    // A view that may fail stays, for the sake of its message.
    if (!node.definition->has(kView) || !graph.type(node.inputs[0]).is_early() ||
        !are_equally_large(*graph.type(node.inputs[0]).shape, *graph.type(value).shape)) {
      break;
    }
    value = node.inputs[0];
  }
  return std::nullopt;
}

ValueId add_merged(const Match& match, Graph& graph, const Merged& merged, const Dims& shape) {
  Origin origin = match.root().origin;
  origin.merge(merged.origin);
  Builder builder(graph, origin);
  return merged.rearrangement.apply(builder, merged.source, shape);
}

Replacement merge_rearrangements(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  const std::optional<Rearrangement> own = Rearrangement::of(graph, match.root());
  const std::optional<Merged> merged =
      own ? merge_with_producer(graph, match["x"], *own) : std::nullopt;
  if (!merged || (!merged->is_exclusive && merged->rearrangement.moves_elements())) {
    return std::nullopt;
  }
  return add_merged(match, graph, *merged, *graph.type(match.root().outputs[0]).shape);
}

/// Detectors join their heads in ONNX's layout, and then put the channels last again.
Replacement cancel_through_concat(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  const Node& concat = match.node("joined");
  const std::optional<Rearrangement> own = Rearrangement::of(graph, match.root());
  if (!own) {
    return std::nullopt;
  }
  std::vector<ValueId> parts;
  for (const ValueId part : concat.inputs) {
    const std::optional<Dims>& shape = graph.type(part).shape;
    const std::optional<Merged> merged =
        graph.type(part).is_early() ? merge_with_producer(graph, part, {*shape, own->order})
                                    : std::nullopt;
    if (!merged || merged->rearrangement.moves_elements()) {
      return std::nullopt;
    }
    Dims moved;
    for (const int64_t axis : own->order) {
      moved.push_back((*shape)[axis]);
    }
    parts.push_back(add_merged(match, graph, *merged, moved));
  }
  const size_t axis = normalize_axis(concat.attributes.get<int64_t>("axis"), own->order.size());
  const int64_t place =
      std::ranges::find(own->order, static_cast<int64_t>(axis)) - own->order.begin();
  return builder.add("Concat", parts, {{"axis", place}});
}

/// Every second row and column of `source`, which has four axes, from `starts` on.
struct Phase {
  ValueId source;
  Sizes starts = Sizes(4, -1);  ///< Negative for an axis that is left whole.
};

std::optional<Phase> find_phase(const Graph& graph, ValueId value) {
  Phase phase{value};
  for (int step = 0; step < 2 && std::ranges::count(phase.starts, -1) > 2; ++step) {
    const Node* slice = graph.producer(phase.source, "Slice");
    if (slice == nullptr || !graph.constant(slice->inputs[1]) || !graph.constant(slice->input(3)) ||
        !graph.constant(slice->input(4))) {
      return std::nullopt;
    }
    const Integers starts = to_vector<int64_t>(*graph.constant(slice->inputs[1]));
    const Sizes axes = normalize_axes(to_vector<int64_t>(*graph.constant(slice->inputs[3])), 4);
    const Integers steps = to_vector<int64_t>(*graph.constant(slice->inputs[4]));
    if (starts.size() != axes.size() || steps != Integers(axes.size(), 2)) {
      return std::nullopt;
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      if (starts[i] < 0 || std::exchange(phase.starts[axes[i]], starts[i]) >= 0) {
        return std::nullopt;
      }
    }
    phase.source = slice->inputs[0];
  }
  return phase;
}

/// YOLO's Focus and Swin's patch merging join the four phases of a picture along its channels.
Replacement phases_as_transpose(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& concat = match.root();
  const Type& type = graph.type(concat.outputs[0]);
  if (concat.inputs.size() != 4 || !type.has_rank(4) || !type.is_early()) {
    return std::nullopt;
  }
  const size_t axis = normalize_axis(concat.attributes.get<int64_t>("axis"), 4);
  const size_t y = axis == 1 ? 2 : 1;
  Integers phases;
  ValueId source = kAbsent;
  for (const ValueId part : concat.inputs) {
    const std::optional<Phase> phase = find_phase(graph, part);
    if (axis % 2 == 0 || !phase || (source != kAbsent && phase->source != source) ||
        phase->starts[0] >= 0 || phase->starts[axis] >= 0 ||
        !all_numbers({(*graph.type(part).shape)[y], (*graph.type(part).shape)[y + 1]})) {
      return std::nullopt;
    }
    source = phase->source;
    phases.insert(phases.end(), {phase->starts[y], phase->starts[y + 1]});
  }
  const bool by_rows = phases == Integers{0, 0, 0, 1, 1, 0, 1, 1};
  const Dims& result = *type.shape;
  const std::optional<Dims>& x = graph.type(source).shape;
  if ((!by_rows && phases != Integers{0, 0, 1, 0, 0, 1, 1, 1}) || !x || (*x)[y] != result[y] * 2 ||
      (*x)[y + 1] != result[y + 1] * 2) {
    return std::nullopt;
  }
  Rearrangement move =
      axis == 1 ? Rearrangement{{(*x)[0], (*x)[1], result[2], 2, result[3], 2}, {0, 3, 5, 1, 2, 4}}
                : Rearrangement{{(*x)[0], result[1], 2, result[2], 2, (*x)[3]}, {0, 1, 3, 2, 4, 5}};
  if (!by_rows) {
    std::swap(move.order[axis], move.order[axis + 1]);
  }
  return move.apply(builder, source, result);
}

/// A Concat that has all the parts of a Split, in order, can take the whole in their place.
Replacement rejoin_split(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& concat = match.root();
  const size_t rank = graph.type(concat.outputs[0]).shape->size();
  const auto axis_of = [&](const Node& node) {
    return normalize_axis(node.attributes.integer("axis", 0), rank);
  };
  std::vector<ValueId> parts;
  for (std::span rest(concat.inputs); !rest.empty();) {
    const Node* split = graph.producer(rest[0], "Split");
    // One along a free size may fail, and stays for the sake of its message.
    const bool is_whole = split != nullptr && split->outputs.size() <= rest.size() &&
                          std::ranges::equal(split->outputs, rest.first(split->outputs.size())) &&
                          axis_of(*split) == axis_of(concat) && graph.type(rest[0]).is_early() &&
                          (*graph.type(split->inputs[0]).shape)[axis_of(concat)].is_number();
    parts.push_back(is_whole ? split->inputs[0] : rest[0]);
    rest = rest.subspan(is_whole ? split->outputs.size() : 1);
  }
  return parts == concat.inputs ? std::nullopt
                                : Replacement(builder.add("Concat", parts, concat.attributes));
}

/// The maximum over a window is that over the maxima of its rows.
Replacement separate_max_pool(const Match& match, Builder& builder) {
  const Attributes& attributes = match.root().attributes;
  const std::span<const int64_t> kernel = attributes.integers("kernel_shape");
  const auto are_ones = [&](std::string_view name) {
    return std::ranges::all_of(attributes.integers(name), [](int64_t item) { return item == 1; });
  };
  if (!attributes.flag(kChannelsLast) || kernel.size() != 2 || std::min(kernel[0], kernel[1]) < 2 ||
      kernel[0] < ceil_div(kSeparableTaps, kernel[1]) || !are_ones("strides") ||
      !are_ones("dilations") || attributes.flag("ceil_mode")) {
    return std::nullopt;
  }
  ValueId result = match["x"];
  for (const size_t other : {0, 1}) {
    Attributes line = attributes;
    Integers sizes(kernel.begin(), kernel.end());
    sizes[other] = 1;
    line.set("kernel_shape", sizes);
    if (attributes.integers("pads").size() == 4) {
      Integers pads = attributes.get<Integers>("pads");
      pads[other] = 0;
      pads[other + 2] = 0;
      line.set("pads", pads);
    }
    result = builder.add("MaxPool", {result}, line);
  }
  return result;
}

}  // namespace

void merge_moves(Graph& graph) {
  const Pattern x = any("x");
  const std::array rules{
      Rule{one_of({"Transpose", "DepthToSpace", "SpaceToDepth"}, {x}), merge_rearrangements},
      Rule{op("Transpose", {op("Concat").as("joined")}), cancel_through_concat},
      Rule{op("Concat"), phases_as_transpose},
      Rule{op("Concat"), rejoin_split},
      Rule{op("MaxPool", {x}), separate_max_pool},
  };
  apply_rules(graph, rules);
}

}  // namespace tiercel
