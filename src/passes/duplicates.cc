// Exporters repeat work, such as that on a mask in each layer of a transformer.
#include <map>
#include <tuple>

#include "ops/op_def.h"
#include "passes/passes.h"

namespace tiercel {
namespace {

/// Constants up to this size count as equal if their bytes are.
constexpr size_t kSmallBytes = 256;
/// How many nodes that differ only in attributes are remembered, which keeps the pass linear.
constexpr size_t kMaxAlike = 32;

bool is_same(const Attribute& first, const Attribute& second) {
  return std::visit(
      [&]<class T>(const T& value) {
        const T* other = std::get_if<T>(&second);
        if constexpr (std::is_same_v<T, Tensor>) {
          return other != nullptr && value.is(*other);
        } else {
          return other != nullptr && value == *other;
        }
      },
      first);
}

bool have_same_attributes(const Node& first, const Node& second) {
  return std::ranges::equal(first.attributes.entries(), second.attributes.entries(),
                            [](const Attributes::Entry& a, const Attributes::Entry& b) {
                              return a.first == b.first && is_same(a.second, b.second);
                            });
}

class Duplicates {
 public:
  explicit Duplicates(const Graph& graph) : graph_(graph) {}

  /// An earlier node that computes the same, or else `id`, which is then remembered.
  NodeId first_like(NodeId id) {
    const Node& node = graph_.node(id);
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) {
      input = first_equal(input);
    }
    std::vector<NodeId>& alike = nodes_[{node.op, std::move(inputs), node.outputs.size()}];
    for (const NodeId earlier : alike) {
      if (have_same_attributes(graph_.node(earlier), node)) {
        return earlier;
      }
    }
    if (alike.size() < kMaxAlike) {
      alike.push_back(id);
    }
    return id;
  }

 private:
  ValueId first_equal(ValueId id) {
    const Tensor* tensor = graph_.constant(id);
    if (tensor == nullptr || tensor->dtype() == DType::kString || tensor->size() == 0 ||
        tensor->byte_size() > kSmallBytes) {
      return id;
    }
    std::string bytes(static_cast<const char*>(tensor->data()), tensor->byte_size());
    return constants_.try_emplace({tensor->dtype(), tensor->shape(), std::move(bytes)}, id)
        .first->second;
  }

  const Graph& graph_;
  std::map<std::tuple<DType, Shape, std::string>, ValueId> constants_;
  std::map<std::tuple<std::string_view, std::vector<ValueId>, size_t>, std::vector<NodeId>> nodes_;
};

}  // namespace

void merge_duplicates(Graph& graph) {
  Duplicates duplicates(graph);
  for (const NodeId id : graph.schedule()) {
    const Node& node = graph.node(id);
    if (node.definition->has(kImpure) || !node.subgraphs.empty()) {
      continue;
    }
    if (const NodeId first = duplicates.first_like(id); first != id) {
      graph.node(first).origin.merge(node.origin);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        graph.replace(node.outputs[i], graph.node(first).outputs[i]);
      }
    }
  }
}

}  // namespace tiercel
