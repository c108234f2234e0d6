// The loops of integer products, for each instruction set that has vectors.
#pragma once

#include <optional>

#include "base/integer_loops.h"
#include "microkernels/microkernels.h"

namespace tiercel {

/// Those for the instruction set of `kernels`. Absent for the generic one.
std::optional<IntegerLoops> integer_microkernels(const Microkernels& kernels);

}  // namespace tiercel
