// Several elementwise operators as one node, so that a kernel need not store what lies between
// them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace tiercel {

/// Its output is that of its last link. A kernel may keep a 16-bit float between two links in
/// float32, but must round what a link with kExactTypes reads or gives.
inline constexpr std::string_view kChainOp = "tiercel.Chain";

inline constexpr size_t kMaxLinks = 16;

struct Link {
  const OpDef* definition;
  Attributes attributes;
  /// How messages speak of the node that it was.
  std::string origin;
  /// Positions among the chain's inputs, which the results of its links follow. May be kAbsent.
  std::vector<int> inputs;
  /// Of the result.
  DType dtype;
};

/// Each comes after those that it reads.
using Links = std::vector<Link>;

/// The attributes of a chain of at most kMaxLinks links.
Attributes chain_attributes(Links links);

/// The links of a chain. Any other node with one output counts as a chain of one link.
Links links_of(const Graph& graph, const Node& node);

}  // namespace tiercel
