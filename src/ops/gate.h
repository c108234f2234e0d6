// The gate of a feed-forward block, for a product that has made both of its halves.
#pragma once

#include <string_view>

namespace tiercel {

/// activation(first half) * second half, along the last axis, with a kFusedActivation.
inline constexpr std::string_view kGateOp = "tiercel.Gate";

}  // namespace tiercel
