#include <unordered_map>
#include <unordered_set>

#include "ops/builder.h"
#include "ops/matmul.h"
#include "ops/op_def.h"
#include "passes/passes.h"
#include "passes/views.h"

namespace tiercel {
namespace {

class Widener {
 public:
  explicit Widener(Graph& graph) : graph_(graph) {}

  bool is_half(ValueId id) const {
    return id != kAbsent && is_float(graph_.type(id).dtype) &&
           bit_width(graph_.type(id).dtype) == 16;
  }

  void widen(const Node& node) {
    Builder builder(graph_, node.origin);
    Node wide_node = node;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_half(node.inputs[i]) && !(i == 1 && node.attributes.flag(kNarrowWeights))) {
        wide_node.inputs[i] = wide(builder, node.inputs[i]);
      }
    }
    const std::vector<ValueId>& results = builder.add_node(wide_node, node.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      ValueId result = results[i];
      if (is_half(node.outputs[i]) && !is_half(result)) {
        // The Cast goes away if all its users take the wide value instead.
        result = builder.cast(results[i], graph_.type(node.outputs[i]).dtype);
        wide_[result] = results[i];
      }
      graph_.replace(node.outputs[i], result);
    }
  }

 private:
  ValueId wide(Builder& builder, ValueId value) {
    const auto [entry, is_new] = wide_.try_emplace(value);
    if (is_new) {
      const Tensor* constant = graph_.constant(value);
      entry->second = constant != nullptr ? graph_.add_constant(constant->to(DType::kFloat32))
                                          : builder.cast(value, DType::kFloat32);
    }
    return entry->second;
  }

  Graph& graph_;
  std::unordered_map<ValueId, ValueId> wide_;
};

/// The nodes from a mean to the softmax that reads it. Scores near 20 have steps of 1/64 in
/// float16, each of which moves a probability by up to 0.004, and a mean is known far better.
std::unordered_set<NodeId> find_averaged_scores(const Graph& graph) {
  std::unordered_set<NodeId> found;
  for (const NodeId id : graph.schedule()) {
    const Node& node = graph.node(id);
    if (node.op != "Softmax" && node.op != "LogSoftmax") {
      continue;
    }
    const NodeId source = graph.value(before_views(graph, node.inputs[0])).producer;
    if (source == kAbsent || !(graph.node(source).op.ends_with("AveragePool") ||
                               graph.node(source).op == "ReduceMean")) {
      continue;
    }
    found.insert(source);
    for (NodeId link = id; link != source;
         link = graph.value(graph.node(link).inputs[0]).producer) {
      found.insert(link);
    }
  }
  return found;
}

/// Only what is picked from a large table is widened, by whatever reads that.
bool looks_up_weights(const Graph& graph, const Node& node) {
  const Tensor* table = node.op == "Gather" ? graph.constant(node.inputs[0]) : nullptr;
  return table != nullptr && table->size() >= kLeastLargeWeights;
}

}  // namespace

void widen_half_floats(Graph& graph, NodePredicate is_chosen) {
  const std::unordered_set<NodeId> scores = find_averaged_scores(graph);
  Widener widener(graph);
  for (const NodeId id : graph.schedule()) {
    const Node& node = graph.node(id);
    const bool reads_halves = std::any_of(node.inputs.begin(), node.inputs.end(),
                                          [&](ValueId input) { return widener.is_half(input); });
    if (reads_halves && !node.definition->has(kExactTypes) && !looks_up_weights(graph, node) &&
        (scores.contains(id) || is_chosen(node))) {
      widener.widen(node);
    }
  }
  graph.remove_unused();
}

}  // namespace tiercel
