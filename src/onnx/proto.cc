#include "onnx/proto.h"

namespace tiercel {

std::string qualified_name(const NodeProto& node) {
  return fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op);
}

NodeInfo node_info(const NodeProto& node) {
  return {std::string(node.name),
          qualified_name(node),
          {node.inputs.begin(), node.inputs.end()},
          {node.outputs.begin(), node.outputs.end()}};
}

std::string origin_of(const NodeProto& node) {
  // Every node that this one expands to gets a copy of the text.
  constexpr size_t kLongestName = 1024;
  if (node.name.empty() && !node.outputs.empty()) {
    return fmt::format("the {} node that makes '{}'", node.op,
                       node.outputs.front().substr(0, kLongestName));
  }
  return fmt::format("node '{}' ({})", node.name.substr(0, kLongestName), node.op);
}

const FunctionProto* find_function(const ModelProto& model, const NodeProto& node) {
  const auto found = model.functions.find({node.domain, node.op, node.overload});
  return found == model.functions.end() ? nullptr : &found->second;
}

void for_each_graph(const GraphProto& graph, FunctionRef<void(const GraphProto&)> visit) {
  visit(graph);
  for (const NodeProto& node : graph.nodes) {
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) {
        for_each_graph(*attribute.graph, visit);
      }
    }
  }
}

}  // namespace tiercel
