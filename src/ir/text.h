// A graph as text, for tests and for the verbose log.
#pragma once

#include <string>

#include "ir/graph.h"

namespace tiercel {

/// One line for each node, in the order in which they run: `y = Conv(x, w) pads=[1, 1, 1, 1]`.
/// A constant without a name appears as its type, and any other value without one as `%N`.
std::string to_text(const Graph& graph);

}  // namespace tiercel
