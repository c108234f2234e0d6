// A converted node computes with channels last, and a Transpose after it restores ONNX's order for
// its users. A user that is converted too reads from before that Transpose, which then goes away.
#include <map>
#include <unordered_map>

#include "ops/builder.h"
#include "ops/movement.h"
#include "ops/norms.h"
#include "ops/op_def.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "passes/views.h"

namespace tiercel {
namespace {

/// For each axis of a channels-last tensor, that axis in ONNX's order.
Integers to_channels_last(size_t rank) {
  return to_shape(ImageAxes<int64_t>::of(all_axes(rank), false).in_order(true));
}

/// For each axis in ONNX's order, that axis of a channels-last tensor.
Integers to_channels_first(size_t rank) {
  return to_shape(ImageAxes<int64_t>::of(all_axes(rank), true).in_order(false));
}

Integers moved_axes(std::span<const int64_t> axes, size_t rank) {
  const Integers places = to_channels_first(rank);
  Integers moved;
  for (const int64_t axis : normalize_axes(axes, rank)) {
    moved.push_back(places[axis]);
  }
  return moved;
}

/// How many of a node's first inputs would have to change their layout with it.
size_t count_data_inputs(const Node& node) {
  const bool all_are_data = node.definition->has(kElementwise) || node.op == "Concat";
  return all_are_data ? node.inputs.size() : std::min<size_t>(node.inputs.size(), 1);
}

/// For each value, whether it goes on to be read with channels last.
std::vector<bool> find_wanted(const Graph& graph, NodePredicate is_chosen) {
  constexpr auto kCarriers =
      std::to_array<std::string_view>({"Concat", "Gather", "Pad", "Resize", "Slice", "Split"});
  std::vector<bool> wanted(graph.value_count());
  const std::vector<NodeId> schedule = graph.schedule();
  for (auto id = schedule.rbegin(); id != schedule.rend(); ++id) {
    const Node& node = graph.node(*id);
    const bool carries = node.definition->has(kElementwise) || is_channel_norm(node.op) ||
                         std::ranges::count(kCarriers, node.op) > 0;
    const bool wants =
        carries ? std::ranges::any_of(node.outputs, [&](ValueId output) { return wanted[output]; })
                : graph.type(node.outputs[0]).shape && is_chosen(node);
    const bool restores = node.op == "Transpose" && graph.type(node.outputs[0]).has_rank(4) &&
                          to_shape(permutation(node.attributes, 4)) == to_channels_last(4);
    for (size_t i = 0; i < count_data_inputs(node) && (wants || restores); ++i) {
      if (node.inputs[i] != kAbsent) {
        wanted[node.inputs[i]] = true;
      }
    }
  }
  return wanted;
}

/// What the pass knows about the graph's values.
struct Layouts {
  std::vector<bool> wanted;
  /// From the output of each restoring Transpose to its input.
  std::unordered_map<ValueId, ValueId> carried = {};
  /// From any other value, and the rank it is broadcast to, to its channels-last form.
  std::map<std::pair<ValueId, size_t>, ValueId> transposed = {};
};

class LayoutChange {
 public:
  LayoutChange(Graph& graph, const Node& node, Layouts& layouts)
      : graph_(graph),
        original_(node),
        node_(node),
        rank_(graph.type(node.outputs[0]).shape->size()),
        builder_(graph, node.origin),
        layouts_(layouts) {}

  /// A norm is as fast in either layout, so it takes the one that its input has.
  void follow_with_norm() {
    if (is_worth_following(node_.inputs[0])) {
      node_.attributes.set(kChannelsLast, 1);
      convert_input(0);
      finish();
    }
  }

  void convert_windowed() {
    node_.attributes.set(kChannelsLast, 1);
    convert_input(0);
    if (is_float(graph_.type(node_.inputs[0]).dtype) && node_.input(kConvAddend) != kAbsent) {
      convert_input(kConvAddend);
    }
    finish();
  }

  /// Converts a node that works in either layout, if an input already has its channels last.
  void follow() {
    const size_t data_inputs = count_data_inputs(node_);
    const bool worthwhile = std::any_of(node_.inputs.begin(), node_.inputs.begin() + data_inputs,
                                        [&](ValueId input) { return is_worth_following(input); });
    if (worthwhile && (node_.definition->has(kElementwise) || move_axes())) {
      for (size_t i = 0; i < data_inputs; ++i) {
        convert_input(i);
      }
      finish();
    }
  }

 private:
  /// If the result would be transposed anyway, that is better done to an input that has just been
  /// rearranged: the two copies merge or cancel.
  bool is_worth_following(ValueId input) const {
    if (input == kAbsent || !graph_.type(input).has_rank(rank_) || rank_ < 3) {
      return false;
    }
    const auto is_wanted = [&](ValueId output) { return layouts_.wanted[output]; };
    const auto comes_from = [&](std::string_view op) {
      return graph_.producer(before_views(graph_, input), op) != nullptr;
    };
    return layouts_.carried.contains(input) ||
           (std::ranges::any_of(original_.outputs, is_wanted) &&
            (comes_from("Transpose") || comes_from("DepthToSpace") || comes_from("SpaceToDepth")));
  }

  /// Makes the axes that the node names those of the new layout. Returns false if it cannot.
  bool move_axes() {
    Attributes& attributes = node_.attributes;
    if (node_.op == "Concat" || node_.op == "Split" ||
        (node_.op == "Gather" && graph_.type(node_.inputs[1]).has_rank(1))) {
      attributes.set("axis", moved_axes(std::array{attributes.integer("axis", 0)}, rank_)[0]);
      return true;
    }
    if (node_.op == "Resize") {
      const std::span<const int64_t> axes = attributes.integers("axes");
      attributes.set("axes", axes.empty() ? to_channels_first(rank_) : moved_axes(axes, rank_));
      return true;
    }
    if (node_.op == "Softmax" && normalize_axis(attributes.integer("axis", -1), rank_) == 1) {
      attributes.set("axis", -1);
      return true;
    }
    if (node_.op.starts_with("Reduce")) {
      return attributes.flag("keepdims", true) && move_reduced_axes();
    }
    if (node_.op == "Pad") {
      return move_axes_input(3, rank_);
    }
    if (node_.op == "Slice") {
      const Dim count = product(*graph_.type(node_.inputs[1]).shape);
      return count.is_number() && move_axes_input(3, count.number());
    }
    return false;
  }

  /// A reduction may name an axis twice.
  bool move_reduced_axes() {
    const Tensor* given = graph_.constant(node_.input(1));
    if (given == nullptr) {
      return false;
    }
    Integers axes;
    for (const int64_t axis : to_vector<int64_t>(*given)) {
      axes.push_back(moved_axes(std::array{axis}, rank_)[0]);
    }
    node_.inputs[1] = builder_.integers(axes);
    return true;
  }

  /// If the input is left out, it means the first `default_count` axes.
  bool move_axes_input(size_t index, size_t default_count) {
    const Tensor* given = graph_.constant(node_.input(index));
    if ((node_.input(index) != kAbsent && given == nullptr) || default_count > rank_) {
      return false;
    }
    const Integers axes =
        given != nullptr ? to_vector<int64_t>(*given) : to_shape(all_axes(default_count));
    node_.set_input(index, builder_.integers(moved_axes(axes, rank_)));
    return true;
  }

  void convert_input(size_t index) {
    ValueId& input = node_.inputs[index];
    // A convolution's weights tell the rank that its input must have.
    const Dims shape = graph_.type(input).shape.value_or(Dims(rank_));
    if (std::all_of(shape.begin(), shape.end(), [](Dim dim) { return dim == 1; })) {
      return;
    }
    if (const auto found = layouts_.carried.find(input);
        found != layouts_.carried.end() && shape.size() == rank_) {
      input = found->second;
      return;
    }
    const auto [entry, is_new] = layouts_.transposed.try_emplace({input, rank_});
    if (is_new) {
      const Integers missing = to_shape(all_axes(rank_ - shape.size()));
      const ValueId full =
          missing.empty() ? input : builder_.add("Unsqueeze", {input, builder_.integers(missing)});
      entry->second = builder_.add("Transpose", {full}, {{"perm", to_channels_last(rank_)}});
    }
    input = entry->second;
  }

  void finish() {
    const std::vector<ValueId>& results = builder_.add_node(node_, original_.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId restored =
          builder_.add("Transpose", {results[i]}, {{"perm", to_channels_first(rank_)}});
      layouts_.carried[restored] = results[i];
      graph_.replace(original_.outputs[i], restored);
    }
  }

  Graph& graph_;
  const Node& original_;
  Node node_;
  size_t rank_;
  Builder builder_;
  Layouts& layouts_;
};

/// A Transpose needs a known rank, and elements of whole bytes.
bool has_transposable_values(const Graph& graph, const Node& node) {
  const auto fits = [&](ValueId id) {
    return id == kAbsent || (graph.type(id).shape && !is_packed(graph.type(id).dtype));
  };
  return std::all_of(node.inputs.begin(), node.inputs.end(), fits) &&
         std::all_of(node.outputs.begin(), node.outputs.end(), fits);
}

}  // namespace

void use_channels_last(Graph& graph, NodePredicate is_chosen) {
  Layouts layouts{find_wanted(graph, is_chosen)};
  for (const NodeId id : graph.schedule()) {
    const Node& node = graph.node(id);
    const bool chosen = graph.type(node.outputs[0]).shape && is_chosen(node);
    if (chosen && is_channel_norm(node.op)) {
      LayoutChange(graph, node, layouts).follow_with_norm();
    } else if (chosen) {
      LayoutChange(graph, node, layouts).convert_windowed();
    } else if (has_transposable_values(graph, node)) {
      LayoutChange(graph, node, layouts).follow();
    }
  }
  graph.remove_unused();
}

}  // namespace tiercel
