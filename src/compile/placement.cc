#include "compile/placement.h"

#include <unordered_map>

#include "ops/builder.h"
#include "ops/movement.h"
#include "ops/op_def.h"

namespace tiercel {

void place_nodes(Graph& graph, FunctionRef<Place(const Node&)> choose) {
  std::unordered_map<ValueId, ValueId> twins;
  const auto value_at = [&](Place place, ValueId id, const Origin& origin) {
    if (graph.value(id).place == place) {
      return id;
    }
    const auto [twin, is_new] = twins.try_emplace(id);
    if (is_new) {
      const Tensor* constant = graph.constant(id);
      twin->second = constant != nullptr ? graph.add_constant(*constant, graph.value(id).name)
                                         : Builder(graph, origin).add(kTransferOp, {id});
      graph.value(twin->second).place = place;
    }
    return twin->second;
  };
  for (const NodeId id : graph.schedule()) {
    Node& node = graph.node(id);
    node.place = node.definition->has(kView) ? graph.value(node.inputs[0]).place : choose(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kAbsent) {
        const bool is_parameter = static_cast<int>(i) >= node.definition->first_parameter;
        graph.set_input(
            id, i, value_at(is_parameter ? Place::kHost : node.place, node.inputs[i], node.origin));
      }
    }
    for (const ValueId output : node.outputs) {
      graph.value(output).place = node.place;
    }
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    graph.set_output(i, value_at(Place::kHost, graph.outputs()[i], {fmt::format("output {}", i)}));
  }
}

}  // namespace tiercel
