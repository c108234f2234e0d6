#include "onnx/node_order.h"

#include <unordered_map>
#include <unordered_set>

namespace tiercel {
namespace {

using Names = std::vector<std::string_view>;

/// The node's inputs, and what its subgraphs read from outside.
Names names_read_by(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) {
      const Names& outer = attribute.graph->outer_names;
      names.insert(names.end(), outer.begin(), outer.end());
    }
  }
  return names;
}

class Sorter {
 public:
  explicit Sorter(const GraphProto& graph) : graph_(graph), reached_(graph.nodes.size()) {
    for (const ValueInfo& input : graph.inputs) {
      known_.insert(input.name);
    }
    for (const TensorProto& initializer : graph.initializers) {
      known_.insert(initializer.name);
    }
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      for (const std::string_view name : graph.nodes[index].outputs) {
        producers_.try_emplace(name, index);
      }
    }
  }

  /// Places the node after all that it needs. The stack is explicit, since chains can be long.
  void place(size_t root) {
    reach(root);
    while (!stack_.empty()) {
      Visit& visit = stack_.back();
      if (visit.unread.empty()) {
        order.push_back(visit.node);
        stack_.pop_back();
      } else {
        const std::string_view name = visit.unread.back();
        visit.unread.pop_back();
        read(name);
      }
    }
  }

  void read(std::string_view name) {
    if (name.empty() || !known_.insert(name).second) {
      return;
    }
    if (const auto producer = producers_.find(name); producer != producers_.end()) {
      reach(producer->second);
    } else {
      outer_names.push_back(name);
    }
  }

  std::vector<size_t> order;
  Names outer_names;

 private:
  struct Visit {
    size_t node;
    Names unread;
  };

  void reach(size_t node) {
    if (!reached_[node]) {
      reached_[node] = true;
      stack_.push_back({node, names_read_by(graph_.nodes[node])});
    }
  }

  const GraphProto& graph_;
  std::vector<bool> reached_;
  std::unordered_set<std::string_view> known_{std::string_view()};
  std::unordered_map<std::string_view, size_t> producers_;
  std::vector<Visit> stack_;
};

}  // namespace

void sort_nodes(GraphProto& graph) {
  Sorter sorter(graph);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    sorter.place(index);
  }
  for (const ValueInfo& output : graph.outputs) {
    sorter.read(output.name);
  }
  std::vector<NodeProto> nodes;
  nodes.reserve(graph.nodes.size());
  for (const size_t index : sorter.order) {
    nodes.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(nodes);
  graph.outer_names = std::move(sorter.outer_names);
}

}  // namespace tiercel
