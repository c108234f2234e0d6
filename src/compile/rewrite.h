// The order of the passes that come before placement.
#pragma once

#include "compile/compile.h"

namespace tiercel {

/// Folds, fuses and lowers the graph for its back ends, as far as the options allow.
void rewrite(Graph& graph, const ProgramOptions& options);

}  // namespace tiercel
