// Gather and ScatterND with constant indices that are regular enough to be strided copies. That is
// how exporters write unfolding, and reading and updating part of a state.
#pragma once

#include "cpu/kernels.h"

namespace tiercel {

/// Null for any other node.
std::unique_ptr<Kernel> make_fixed_indexing(const KernelRequest& request);

}  // namespace tiercel
