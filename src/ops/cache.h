// A cache is a tensor that runs extend along one axis, such as the keys of a decoder. When a
// binding links its present to its past, the two lie in one block with room to grow. Their `pitch`
// is then the number of elements from one line to the next, where a line is that axis with all
// after it.
#pragma once

#include <string_view>

#include "ops/operand.h"

namespace tiercel {

/// A Concat of a past and what is new, which copies only the latter if the past is in place.
inline constexpr std::string_view kAppendOp = "tiercel.Append";

/// From one line of a cache along `axis` to the next, in elements.
int64_t line_stride(const Operand& cache, size_t axis);

}  // namespace tiercel
