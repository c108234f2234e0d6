// The one operator that stands in the IR for all of the caller's own.
#pragma once

#include <string_view>

#include "ir/attributes.h"
#include "tiercel/custom_operator.h"

namespace tiercel {

inline constexpr std::string_view kCustomOp = "tiercel.Custom";

/// The attributes of a kCustomOp node that calls `custom` with the model's `attributes`.
Attributes custom_attributes(const CustomOperator& custom, const Attributes& attributes);

}  // namespace tiercel
