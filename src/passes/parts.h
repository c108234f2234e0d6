// A Slice, a Split or a Gather whose result lies in one piece in its input needs no copy.
#pragma once

#include "ir/graph.h"

namespace tiercel {

/// Makes views of such nodes. Other rewrites take a view to have all the elements of its input, so
/// it must come after them.
void view_parts(Graph& graph);

}  // namespace tiercel
