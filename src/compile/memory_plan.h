// Assigns the values of a program to slots, once, for all sizes.
#pragma once

#include "runtime/program.h"

namespace tiercel {

/// Fills in `slots`, `output_slots`, and each value's slot, offset and pitch. Values share a slot
/// if their lives do not overlap, if one is computed in place of the other, or if one is a part of
/// a Concat that its producer can write where it belongs.
void plan_memory(Program& program);

}  // namespace tiercel
