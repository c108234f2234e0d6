// Notes what depends on each size, so that a run with new sizes plans again only what they touch.
#pragma once

#include "runtime/program.h"

namespace tiercel {

/// Sets `size_uses` and each step's `watched_inputs`. It must come after the memory plan.
void find_size_uses(Program& program);

}  // namespace tiercel
