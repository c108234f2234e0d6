#include "compile/placement.h"

#include <algorithm>
#include <set>

#include "compile/islands.h"
#include "ops/control_flow.h"
#include "ops/op_def.h"
#include "passes/views.h"

namespace tiercel {
namespace {

template <class Predicate>
bool all_given(const std::vector<ValueId>& values, const Predicate& predicate) {
  return std::all_of(values.begin(), values.end(),
                     [&](ValueId id) { return id == kAbsent || predicate(id); });
}

/// No larger than a list of sizes.
bool is_tiny(const Type& type) {
  return type.shape && all_numbers(*type.shape) && product(*type.shape).number() <= kMaxContents;
}

/// Whether a few numbers can call for a result of any size.
bool may_grow(const Node& node) {
  return node.op == "ConstantOfShape" || node.op == "Range" || node.op == "Expand" ||
         node.op == "Tile" || !node.subgraphs.empty();
}

/// Finds the nodes that work out sizes, bounds and conditions. The host needs most of them at once,
/// and does the others in less time than it takes to start a kernel.
class Bookkeeping {
 public:
  Bookkeeping(const Graph& graph, const std::vector<NodeId>& order)
      : graph_(graph), nodes_(graph.node_count()), from_sizes_(graph.value_count()) {
    for (const ValueId input : graph.inputs()) {
      const Type& type = graph.type(input);
      from_sizes_[input] = graph.is_subgraph() && is_tiny(type) && !is_float(type.dtype);
    }
    for (const NodeId id : order) {
      nodes_[id] = follows_from_sizes(graph.node(id));
      for (const ValueId output : graph.node(id).outputs) {
        from_sizes_[output] = nodes_[id];
      }
    }
    std::vector<bool> steers(graph.node_count());
    for (auto id = order.rbegin(); id != order.rend(); ++id) {
      steers[*id] = only_steers(graph.node(*id), steers);
      nodes_[*id] = nodes_[*id] || steers[*id];
    }
  }

  bool has(NodeId id) const { return nodes_[id]; }

 private:
  bool follows_from_sizes(const Node& node) const {
    if (reads_only_sizes(node)) {
      return true;
    }
    const auto is_size = [&](ValueId id) {
      return from_sizes_[id] || (graph_.constant(id) != nullptr && is_tiny(graph_.type(id)));
    };
    const auto stays_small = [&](ValueId id) {
      const Type& type = graph_.type(id);
      // Where a rank is unknown, so is the length of a shape.
      return is_tiny(type) || (type.dtype == DType::kInt64 && !type.is_early() && !may_grow(node));
    };
    return node.subgraphs.empty() && all_given(node.inputs, is_size) &&
           all_given(node.outputs, stays_small);
  }

  /// Whether its results become nothing but parameters and conditions.
  bool only_steers(const Node& node, const std::vector<bool>& steers) const {
    const auto tiny = [&](ValueId id) { return is_tiny(graph_.type(id)); };
    const auto steering = [&](ValueId id) {
      const GraphValue& value = graph_.value(id);
      for (size_t use = 0; use < value.users.size(); ++use) {
        const NodeId user = value.users[use];
        if (!steers[user] && !is_steering_input(graph_.node(user), value.user_inputs[use])) {
          return false;
        }
      }
      return value.output_count == 0;
    };
    return node.subgraphs.empty() && all_given(node.inputs, tiny) &&
           all_given(node.outputs, tiny) && all_given(node.outputs, steering);
  }

  static bool is_steering_input(const Node& node, size_t index) {
    const bool is_control = index < (node.op == "Loop" ? kFirstCarried : node.op == "If" ? 1 : 0);
    return is_control || static_cast<int>(index) >= node.definition->first_parameter;
  }

  const Graph& graph_;
  std::vector<bool> nodes_;
  std::vector<bool> from_sizes_;
};

/// Whether the device will probably make the float results of an If or a Loop.
bool ends_on_device(const Node& node, const Backend& device) {
  return std::any_of(node.subgraphs.begin(), node.subgraphs.end(), [&](const auto& subgraph) {
    const Graph& inner = *subgraph;
    std::set<NodeId> asked;
    return std::any_of(inner.outputs().begin(), inner.outputs().end(), [&](ValueId output) {
      const NodeId id = inner.value(before_views(inner, output)).producer;
      if (id == kAbsent || !is_float(inner.type(output).dtype) || !asked.insert(id).second) {
        return false;
      }
      const Node& last = inner.node(id);
      return last.subgraphs.empty() ? device.supports(inner, last) : ends_on_device(last, device);
    });
  });
}

[[noreturn]] void refuse_fallback(const Graph& graph, const Node& node) {
  std::vector<std::string> types;
  types.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) {
    types.push_back(input == kAbsent ? "nothing" : to_string(graph.type(input)));
  }
  fail(ErrorCode::kUnsupported,
       "{}: falling back to the CPU is switched off, and the GPU has no kernel for this {}({})",
       node.origin.text, node.op, join(types));
}

}  // namespace

bool reads_only_sizes(const Node& node) {
  return node.op == "Shape" || node.op == "Size" || node.op == kLengthOp;
}

void place_nodes(Graph& graph, const Backend& device, bool allows_fallback) {
  const std::vector<NodeId> order = graph.schedule();
  const Bookkeeping bookkeeping(graph, order);
  for (const NodeId id : order) {
    Node& node = graph.node(id);
    node.place = Place::kHost;
    if (!node.subgraphs.empty()) {
      node.place = ends_on_device(node, device) ? Place::kDevice : Place::kHost;
    } else if (node.definition->has(kView) || bookkeeping.has(id) || node.op == kFailOp) {
      continue;
    } else if (device.supports(graph, node)) {
      node.place = Place::kDevice;
    } else if (allows_fallback) {
      node.fallback = "the GPU has no kernel for it";
    } else {
      refuse_fallback(graph, node);
    }
  }
  dissolve_islands(graph, order);
}

}  // namespace tiercel
