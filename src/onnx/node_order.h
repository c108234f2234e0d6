// ONNX wants each node after those that it reads, but some writers leave them in any order.
#pragma once

#include "onnx/proto.h"

namespace tiercel {

/// Moves nodes only as far as is needed, and sets `graph.outer_names`. The graphs within must have
/// been sorted. A cycle stays, and import then reports a name that is not defined yet.
void sort_nodes(GraphProto& graph);

}  // namespace tiercel
