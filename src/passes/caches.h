// The rewrite that lets a model's caches grow in place.
#pragma once

#include "ir/graph.h"

namespace tiercel {

/// Turns each Concat that extends an input of the model, and is an output of it, into an Append.
/// It must come after the rewrites that look for a Concat, and before `widen_half_floats`.
void mark_caches(Graph& graph);

/// Whether the node is an Attention whose keys and values are caches. Widening those would copy
/// them whole in each run.
bool attends_to_cache(const Graph& graph, const Node& node);

}  // namespace tiercel
