// Which steps take denormal numbers for zero. Many processors multiply those a hundred times
// slower.
#pragma once

#include "ir/graph.h"

namespace tiercel {

/// True of the nodes that multiply float32 on the host, unless a denormal is written into them on
/// purpose, as in log(x @ w + 1e-45). All others are exact.
bool flushes_denormals(const Graph& graph, const Node& node);

}  // namespace tiercel
