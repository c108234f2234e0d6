// The view that has only some of its input's elements.
#pragma once

#include <string_view>

#include "ir/attributes.h"
#include "ops/operand.h"

namespace tiercel {

/// A view of `count` positions, from `first` on, along an `axis` before which all sizes are 1.
inline constexpr std::string_view kPartOp = "tiercel.Part";

/// Where the elements of a Part start, in bytes from those of its input.
int64_t part_offset(const Attributes& attributes, const Operand& input);

}  // namespace tiercel
