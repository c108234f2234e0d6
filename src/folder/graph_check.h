// Checks a graph from a cache for what import and the rewrites would have made sure of. A checksum
// can be forged, and kernels rely on these things for the bounds of their memory.
#pragma once

#include <span>

#include "folder/graph_codec.h"
#include "tiercel/model.h"

namespace tiercel {

/// Whether the type has contents, and as many as its shape has elements.
bool lists_its_elements(const Type& type);

/// For a node whose inputs and subgraphs have been checked.
void check_cached_node(Graph& graph, NodeId id);

/// Whether the graph takes what the model declares, and its assumptions speak only of that.
void check_cached_inputs(const LoweredModel& model, std::span<const ValueInfo> declared);

}  // namespace tiercel
