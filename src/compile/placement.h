// Decides where each node and value of a graph is, and adds the copies between host and device.
#pragma once

#include "base/function_ref.h"
#include "ir/graph.h"

namespace tiercel {

/// A view stays where its input is; `choose` places all other nodes. The graph's inputs and
/// outputs, and the parameters that shape rules read, are on the host. A value crosses at most once
/// in a run, and a constant only when the program is made.
void place_nodes(Graph& graph, FunctionRef<Place(const Node&)> choose);

}  // namespace tiercel
