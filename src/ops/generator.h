// The operator into which arithmetic on shapes is folded.
#pragma once

#include <string_view>

namespace tiercel {

/// Has no inputs. Its output has the attributes `dtype` and `shape`, and holds the values that the
/// expressions in the attribute `contents` have in this run.
inline constexpr std::string_view kSizesOp = "tiercel.Sizes";

}  // namespace tiercel
