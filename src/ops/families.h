// Every table of operators. A new one is a line in "ops/families.inc".
#pragma once

#include <array>
#include <span>

#include "ops/op_def.h"

namespace tiercel {

#define TIERCEL_FAMILY(name) std::span<const OpDef> name();
#include "ops/families.inc"
#undef TIERCEL_FAMILY

inline constexpr std::array kOpFamilies{
#define TIERCEL_FAMILY(name) name,
#include "ops/families.inc"
#undef TIERCEL_FAMILY
};

}  // namespace tiercel
