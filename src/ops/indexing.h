// What the operators that take positions as data have in common.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tiercel {

/// The flag of a OneHot from before opset 11, for which a negative index is out of range.
inline constexpr std::string_view kNoNegativeIndices = "tiercel.no_negative_indices";

std::string describe_bad_index(int64_t index, int64_t size);

/// Counts a negative index from the end, and checks the range.
inline int64_t normalize_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) [[unlikely]] {
    fail(ErrorCode::kInvalidArgument, "{}", describe_bad_index(index, size));
  }
  return index < 0 ? index + size : index;
}

}  // namespace tiercel
