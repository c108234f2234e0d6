// Gives the host the groups of device nodes that would cost more in copies than they save.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace tiercel {

/// For a graph whose nodes are placed. Only a group that borders on a fallback is moved, so a graph
/// that the device can run whole stays there.
void dissolve_islands(Graph& graph, const std::vector<NodeId>& order);

}  // namespace tiercel
