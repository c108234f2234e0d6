// Finds the consecutive steps that may run depth first, as "runtime/bands.h" describes.
#pragma once

#include "runtime/program.h"

namespace tiercel {

/// Sets `banded_steps`. It must come before the memory plan.
void find_banded_steps(Program& program);

}  // namespace tiercel
