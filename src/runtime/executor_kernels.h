// Kernels that need what only the executor has: programs of their own, or another device's memory.
#pragma once

#include <memory>
#include <vector>

#include "runtime/program.h"

namespace tiercel {

/// "ops/control_flow.h" gives the order of inputs and outputs.
std::unique_ptr<Kernel> make_if_kernel(Program then_branch, Program else_branch);
std::unique_ptr<Kernel> make_loop_kernel(Program body);

std::unique_ptr<Kernel> make_transfer_kernel(Memory& device, Place destination);

}  // namespace tiercel
