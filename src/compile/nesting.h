// Finds the values that can lie within a wider one, so that no step need copy them.
#pragma once

#include <vector>

#include "runtime/program.h"

namespace tiercel {

/// Lets the parts of a Concat along the last axis be written where they belong, and those that a
/// Split or a Slice takes from that axis be read where they are. Sets their offsets and pitches,
/// and returns for each value the outermost one that it lies in, which for most is itself.
std::vector<ValueId> nest_values(Program& program);

}  // namespace tiercel
