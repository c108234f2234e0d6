#include "compile/islands.h"

#include <algorithm>
#include <numeric>

#include "ops/op_def.h"
#include "passes/views.h"

namespace tiercel {
namespace {

// Rough costs, in nanoseconds. They only have to tell a layer of a network from an odd node or two.
constexpr double kRoundTrip = 20'000;
constexpr double kKernelStart = 2'000;
constexpr double kCopiedElement = 0.5;
constexpr double kComputedElement = 0.5;
constexpr double kMultiplyAdd = 0.03;
constexpr double kGuessedSize = 64;

double guessed_size(Dim dim) {
  return dim.is_number() ? static_cast<double>(dim.number()) : kGuessedSize;
}

double guessed_elements(const Type& type) {
  double count = type.shape ? 1 : kGuessedSize;
  for (const Dim dim : type.shape.value_or(Dims{})) {
    count *= guessed_size(dim);
  }
  return count;
}

double host_cost(const Graph& graph, const Node& node) {
  const Type& result = graph.type(node.outputs[0]);
  double elements = guessed_elements(result);
  const bool is_conv = node.op == "Conv" || node.op == "ConvTranspose";
  if (!is_conv && node.op != "MatMul" && node.op != "Attention") {
    if (node.input(0) != kAbsent && graph.constant(node.inputs[0]) == nullptr) {
      elements = std::max(elements, guessed_elements(graph.type(node.inputs[0])));
    }
    return elements * kComputedElement;
  }
  const Type& factor = graph.type(node.inputs[is_conv ? 1 : 0]);
  if (!result.shape || !all_numbers(*result.shape) || !factor.shape || node.op == "Attention") {
    return std::numeric_limits<double>::infinity();  // Too dear to get wrong.
  }
  const double depth =
      is_conv ? guessed_elements(factor) / std::max(guessed_size((*factor.shape)[0]), 1.0)
              : guessed_size(factor.shape->back());
  return elements * (kComputedElement + depth * kMultiplyAdd);
}

class Islands {
 public:
  Islands(const Graph& graph, const std::vector<NodeId>& order)
      : graph_(graph), leaders_(graph.node_count()), islands_(graph.node_count()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for_each_read(order, [&](NodeId writer, NodeId reader, ValueId) {
      if (is_on_device(writer) && is_on_device(reader)) {
        leaders_[leader(writer)] = leader(reader);
      }
    });
    for_each_read(order, [&](NodeId writer, NodeId reader, ValueId value) {
      if (is_on_device(writer) != is_on_device(reader)) {
        const auto [inside, outside] =
            is_on_device(writer) ? std::pair(writer, reader) : std::pair(reader, writer);
        Island& island = islands_[leader(inside)];
        island.saving -= guessed_elements(graph.type(value)) * kCopiedElement;
        island.borders_fallback |= outside != kAbsent && !graph.node(outside).fallback.empty();
      }
    });
    for (const NodeId id : order) {
      if (is_on_device(id)) {
        islands_[leader(id)].saving += host_cost(graph, graph.node(id)) - kKernelStart;
      }
    }
  }

  bool is_stranded(NodeId id) {
    const Island& island = islands_[leader(id)];
    return is_on_device(id) && island.borders_fallback && island.saving < 0;
  }

 private:
  struct Island {
    double saving = -kRoundTrip;
    bool borders_fallback = false;
  };

  bool is_on_device(NodeId id) const {
    return id != kAbsent && graph_.node(id).place == Place::kDevice &&
           graph_.node(id).subgraphs.empty();
  }

  NodeId leader(NodeId id) {
    while (leaders_[id] != id) {
      id = leaders_[id] = leaders_[leaders_[id]];
    }
    return id;
  }

  /// The caller, who writes the inputs and reads the outputs, is kAbsent.
  void for_each_read(const std::vector<NodeId>& order,
                     FunctionRef<void(NodeId, NodeId, ValueId)> visit) const {
    const auto read = [&](NodeId reader, ValueId value) {
      const ValueId source = before_views(graph_, value);
      if (graph_.constant(source) == nullptr) {
        visit(graph_.value(source).producer, reader, value);
      }
    };
    for (const NodeId id : order) {
      for (const ValueId input : graph_.node(id).inputs) {
        if (input != kAbsent && !graph_.node(id).definition->has(kView)) {
          read(id, input);
        }
      }
    }
    for (const ValueId output : graph_.outputs()) {
      read(kAbsent, output);
    }
  }

  const Graph& graph_;
  std::vector<NodeId> leaders_;
  /// By leader.
  std::vector<Island> islands_;
};

}  // namespace

void dissolve_islands(Graph& graph, const std::vector<NodeId>& order) {
  Islands islands(graph, order);
  for (const NodeId id : order) {
    if (islands.is_stranded(id)) {
      graph.node(id).place = Place::kHost;
      graph.node(id).fallback = "it is too little work to be worth the copies";
    }
  }
}

}  // namespace tiercel
