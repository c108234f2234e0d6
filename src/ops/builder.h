// Adds nodes to a graph, inferring their types as it goes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace tiercel {

class Builder {
 public:
  /// New nodes carry `origin`, so that their errors name the user's node.
  Builder(Graph& graph, Origin origin) : graph_(graph), origin_(std::move(origin)) {}

  Graph& graph() const { return graph_; }

  /// Adds a node with one output.
  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {});

  /// Adds a node of which `op`, `inputs`, `attributes` and `subgraphs` are set.
  const std::vector<ValueId>& add_node(Node node, size_t output_count);

  ValueId cast(ValueId value, DType to);

  /// A constant list of int64.
  ValueId integers(const Integers& values);
  ValueId scalar(double value, DType dtype);

 private:
  Graph& graph_;
  Origin origin_;
};

/// Sets the types of a node's outputs from those of its inputs.
void infer_node(Graph& graph, NodeId id);

/// What the node's shape rule makes of its inputs. The node stays as it is.
std::vector<Type> infer_types(Graph& graph, const Node& node);

/// Throws if no value could have the type, so that later rules need not check what they are given.
void require_possible(const Type& type);

}  // namespace tiercel
