#include "compile/transfers.h"

#include <algorithm>
#include <map>
#include <optional>

#include "compile/placement.h"
#include "ops/builder.h"
#include "ops/control_flow.h"
#include "ops/movement.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

/// Where a node needs an input. Nothing if it takes it wherever it is.
std::optional<Place> place_of_input(const Node& node, size_t index) {
  if (static_cast<int>(index) >= node.definition->first_parameter) {
    return Place::kHost;
  }
  if (reads_only_sizes(node) || node.definition->has(kView) || !node.subgraphs.empty()) {
    return std::nullopt;
  }
  return node.place;
}

Place place_of_output(const Graph& graph, const Node& node, size_t index) {
  if (node.definition->has(kView)) {
    return graph.value(node.inputs[0]).place;
  }
  if (node.subgraphs.empty()) {
    return node.place;
  }
  const Type& type = graph.type(node.outputs[index]);
  const bool is_stacked =
      node.op == "Loop" &&
      std::cmp_greater_equal(index, node.attributes.get<int64_t>(kCarriedCount));
  return type.is_tensor() && is_float(type.dtype) && !is_stacked ? node.place : Place::kHost;
}

class Twins {
 public:
  explicit Twins(Graph& graph) : graph_(graph) {}

  /// The value itself if it is at `place`, or else its one twin there.
  ValueId at(Place place, ValueId id, const Node& reader) {
    if (graph_.value(id).place == place) {
      return id;
    }
    const auto [entry, is_new] = twins_.try_emplace({id, place});
    if (is_new) {
      entry->second = make_twin(id, reader);
      graph_.value(entry->second).place = place;
    }
    return entry->second;
  }

 private:
  ValueId make_twin(ValueId id, const Node& reader) {
    const GraphValue& value = graph_.value(id);
    if (const Tensor* constant = graph_.constant(id)) {
      return graph_.add_constant(*constant, value.name);
    }
    return Builder(graph_, {"the copy for " + reader.origin.text})
        .add(value.place == Place::kAsGiven ? kFetchOp : kTransferOp, {id});
  }

  Graph& graph_;
  std::map<std::pair<ValueId, Place>, ValueId> twins_;
};

}  // namespace

void add_transfers(Graph& graph) {
  for (const ValueId input : graph.inputs()) {
    const Type& type = graph.type(input);
    if (type.is_tensor() && type.dtype != DType::kString) {
      graph.value(input).place = Place::kAsGiven;
    }
  }
  Twins twins(graph);
  for (const NodeId id : graph.schedule()) {
    Node& node = graph.node(id);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<Place> place = place_of_input(node, i);
      if (node.inputs[i] != kAbsent && place) {
        graph.set_input(id, i, twins.at(*place, node.inputs[i], node));
      }
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      graph.value(node.outputs[i]).place = place_of_output(graph, node, i);
    }
  }
}

// The host has the even turns, in which it also copies, and the device has the odd ones.
std::vector<NodeId> schedule_in_turns(const Graph& graph) {
  std::vector<NodeId> order = graph.schedule();
  std::vector<int> turns(graph.node_count());
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    for (const ValueId input : node.inputs) {
      if (input != kAbsent && graph.value(input).producer != kAbsent) {
        turns[id] = std::max(turns[id], turns[graph.value(input).producer]);
      }
    }
    const bool on_device = node.place == Place::kDevice && node.subgraphs.empty();
    const bool fits_any_turn = node.definition->has(kView) && node.op != kFetchOp;
    if (!fits_any_turn && (turns[id] % 2 == 1) != on_device) {
      ++turns[id];
    }
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](NodeId a, NodeId b) { return turns[a] < turns[b]; });
  return order;
}

}  // namespace tiercel
