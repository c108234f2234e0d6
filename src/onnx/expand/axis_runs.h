// Rearranges runs of neighbouring axes, with nodes that work whether or not the sizes, or even the
// rank, are known before the model runs.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "base/integer.h"
#include "ops/builder.h"

namespace tiercel {

/// As the end of a run of axes: up to and with the last.
inline constexpr int64_t kPastLastAxis = std::numeric_limits<int32_t>::max();

/// A list of the sizes of some axes. Negative bounds count from the end, and all are clamped.
ValueId sizes_of_axes(Builder& builder, ValueId value, Range axes);

/// The product of those sizes, as a list of one.
ValueId size_of_run(Builder& builder, ValueId value, Range axes);

/// The lists, one after the other.
ValueId join_lists(Builder& builder, const std::vector<ValueId>& lists);

/// Reshapes to the sizes in the lists, in which 0 means 0.
ValueId reshape_to(Builder& builder, ValueId value, const std::vector<ValueId>& lists);

/// Cuts the axes into three runs at `cuts`, and puts the runs in `order`.
ValueId permute_runs(Builder& builder, ValueId value, Range cuts, const Integers& order);

}  // namespace tiercel
