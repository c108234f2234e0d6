// A ConvTranspose without a stride is a Conv with its taps mirrored and its channels exchanged.
#pragma once

#include "ir/graph.h"

namespace tiercel {

/// Rewrites those with groups or with one tap, for which the host's Conv has the faster kernels. It
/// must come before `fuse`.
void untranspose_convs(Graph& graph);

}  // namespace tiercel
