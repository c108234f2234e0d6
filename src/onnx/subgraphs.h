// Importing the operators that own graphs. Loop, Scan and SequenceMap all become the IR's Loop.
#pragma once

#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "onnx/expansion.h"
#include "onnx/proto.h"
#include "onnx/scope.h"

namespace tiercel {

/// The work that has gone into importing the bodies of loops anew, with weaker assumptions.
struct LoopRetries {
  /// How many of the loops round the current node are in a retry.
  int depth = 0;
  /// How many nodes all retries have imported.
  int64_t nodes = 0;
};

/// Where a node stands in the import: the names that it sees, and its graph attributes.
class NodeSite : public GraphAttributes {
 public:
  NodeSite(Scope& scope, LoopRetries& loop_retries) : scope(scope), loop_retries(loop_retries) {}

  virtual const GraphProto& graph(std::string_view name) const = 0;

  /// Adds the nodes of a graph attribute to the graph of `parent`, which is `scope` or within it.
  virtual Outputs inline_within(Scope& parent, std::string_view name,
                                const std::vector<ValueId>& inputs) const = 0;

  Outputs inline_call(std::string_view name, const std::vector<ValueId>& inputs) const final {
    return inline_within(scope, name, inputs);
  }

  Scope& scope;
  LoopRetries& loop_retries;

 protected:
  ~NodeSite() = default;
};

using SubgraphImport = Outputs (*)(Builder&, OnnxNode&, const NodeSite&);

/// The operators that need subgraphs.
std::span<const std::pair<std::string_view, SubgraphImport>> subgraph_imports();

/// Null for an operator that needs no subgraph.
SubgraphImport find_subgraph_import(std::string_view op);

/// A Loop that is to be built. "ops/control_flow.h" has its attributes.
struct LoopPlan {
  Origin origin;
  /// Either may be kAbsent.
  ValueId trips;
  ValueId condition;
  std::vector<ValueId> carried;
  Attributes attributes = {};
};

/// Gives a Loop's attributes the shapes that `body` declares from output `first_stacked` on, up
/// to kMaxAttributes of them.
void note_declared_shapes(const GraphProto& body, size_t first_stacked, Attributes& attributes);

/// The body of a Loop, while it is built.
struct LoopBody {
  Scope& scope;
  Builder& builder;
  ValueId iteration;
  ValueId condition;
  std::vector<ValueId> carried;
};

/// Adds a Loop to the graph of `scope`. `fill` adds the body's nodes and returns (condition,
/// carried..., stacked...); it may be called several times, each with a new body.
Outputs add_loop(Builder& builder, Scope& scope, LoopRetries& retries, const LoopPlan& plan,
                 FunctionRef<Outputs(const LoopBody&)> fill);

Outputs import_scan(Builder& builder, OnnxNode& node, const NodeSite& site);
Outputs import_sequence_map(Builder& builder, OnnxNode& node, const NodeSite& site);

}  // namespace tiercel
