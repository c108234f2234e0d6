// What rewrites and the compiler need to know about the operators that copy data.
#pragma once

#include <string_view>

#include "ir/attributes.h"

namespace tiercel {

/// Gives a value memory of its own.
inline constexpr std::string_view kCopyOp = "tiercel.Copy";
/// Copies a tensor between the host and the device. The executor implements it.
inline constexpr std::string_view kTransferOp = "tiercel.Transfer";
/// Brings an input to the place of its output: a view if it is there already, or else a copy.
inline constexpr std::string_view kFetchOp = "tiercel.Fetch";

/// For each axis of a Transpose's output, the axis of its input.
Sizes permutation(const Attributes& attributes, size_t rank);

/// The same for SpaceToDepth, whose input is seen as [batch, channels, rows, block, columns,
/// block].
Sizes space_to_depth_order(const Attributes& attributes);

}  // namespace tiercel
