// Decides whether the host or the device runs each node of a graph.
#pragma once

#include "ir/graph.h"
#include "ops/backend.h"

namespace tiercel {

/// Whether the node looks at the sizes of its inputs alone, and so takes them wherever they are.
bool reads_only_sizes(const Node& node);

/// Sets each node's `place`, and its `fallback` if it computes on the host. Arithmetic on sizes and
/// the steering of If and Loop belong on the host, and are no fallback; the place of those two is
/// that of their float results. Without `allows_fallback`, a fallback throws kUnsupported.
void place_nodes(Graph& graph, const Backend& device, bool allows_fallback);

}  // namespace tiercel
