// Kernels that need what only the executor has: programs of their own, or another device's memory.
#pragma once

#include <memory>
#include <vector>

#include "runtime/program.h"

namespace tiercel {

/// "ops/control_flow.h" gives the order of inputs and outputs. The programs must outlive
/// the kernels.
std::unique_ptr<Kernel> make_if_kernel(const Program& then_branch, const Program& else_branch);
std::unique_ptr<Kernel> make_loop_kernel(const Program& body);

std::unique_ptr<Kernel> make_transfer_kernel(Place destination);

}  // namespace tiercel
