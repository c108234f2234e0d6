// Finds the outputs that a program can write in the memory of an input, by appending to it.
#pragma once

#include <optional>
#include <vector>

#include "runtime/program.h"

namespace tiercel {

/// How an output extends an input. See "ops/cache.h".
struct Growth {
  /// Among the program's inputs.
  size_t input;
  size_t axis;
  /// Whether all readers of the output take a pitch. If not, only a single line can grow in place.
  bool takes_pitch;
};

/// One for each output.
std::vector<std::optional<Growth>> find_growths(const Program& program);

}  // namespace tiercel
