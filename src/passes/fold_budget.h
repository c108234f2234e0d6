// Keeps constant folding from taking memory or time out of all proportion to the model. A node that
// it refuses stays in the graph, and is computed by each run.
#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace tiercel {

/// Serves one pass over a graph, and draws on the graph's FoldingAllowance.
class FoldBudget {
 public:
  explicit FoldBudget(Graph& graph);

  /// For a node with constant inputs: whether its results have known sizes, and there is enough
  /// left to compute them. If so, that is spent.
  bool pay_for(const Node& node);

 private:
  double freed_bytes(const Node& node);

  Graph& graph_;
  /// Values from this one on are results of the pass.
  ValueId first_result_;
  /// The earlier constants that a result has been taken to replace.
  std::unordered_set<ValueId> replaced_;
};

}  // namespace tiercel
