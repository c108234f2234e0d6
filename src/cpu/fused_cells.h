// LSTM and GRU with a step's product and gates in one microkernel.
#pragma once

#include "cpu/kernels.h"

namespace tiercel {

/// Null unless the node has constant weights and the usual kind of cell.
std::unique_ptr<Kernel> make_fused_cells(const KernelRequest& request);

}  // namespace tiercel
