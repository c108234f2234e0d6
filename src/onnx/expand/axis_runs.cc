#include "onnx/expand/axis_runs.h"

#include "onnx/expansion.h"

namespace tiercel {
namespace {

Range resolved(Range axes, int64_t rank) {
  const auto position = [&](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + rank : bound, 0, rank);
  };
  return {position(axes.begin), position(axes.end)};
}

}  // namespace

ValueId sizes_of_axes(Builder& builder, ValueId value, Range axes) {
  return builder.add("Shape", {value}, {{"start", axes.begin}, {"end", axes.end}});
}

ValueId size_of_run(Builder& builder, ValueId value, Range axes) {
  const std::optional<int64_t> rank = rank_of(builder, value);
  if (!rank) {
    return builder.add("ReduceProd", {sizes_of_axes(builder, value, axes), builder.integers({0})});
  }
  // Unlike ReduceProd, a chain of Mul nodes becomes a size expression.
  axes = resolved(axes, *rank);
  ValueId size = builder.integers({1});
  for (int64_t axis = axes.begin; axis < axes.end; ++axis) {
    const ValueId factor = sizes_of_axes(builder, value, {axis, axis + 1});
    size = axis == axes.begin ? factor : builder.add("Mul", {size, factor});
  }
  return size;
}

ValueId join_lists(Builder& builder, const std::vector<ValueId>& lists) {
  return builder.add("Concat", lists, {{"axis", 0}});
}

ValueId reshape_to(Builder& builder, ValueId value, const std::vector<ValueId>& lists) {
  return builder.add("Reshape", {value, join_lists(builder, lists)}, {{"allowzero", 1}});
}

ValueId permute_runs(Builder& builder, ValueId value, Range cuts, const Integers& order) {
  const std::array<Range, 3> runs{{{0, cuts.begin}, cuts, {cuts.end, kPastLastAxis}}};
  if (const std::optional<int64_t> rank = rank_of(builder, value)) {
    Integers axes;
    for (const int64_t run : order) {
      const Range range = resolved(runs.at(run), *rank);
      for (int64_t axis = range.begin; axis < range.end; ++axis) {
        axes.push_back(axis);
      }
    }
    return builder.add("Transpose", {value}, {{"perm", axes}});
  }
  std::vector<ValueId> merged;
  std::vector<ValueId> restored;
  for (size_t i = 0; i < runs.size(); ++i) {
    merged.push_back(size_of_run(builder, value, runs[i]));
    restored.push_back(sizes_of_axes(builder, value, runs.at(order[i])));
  }
  const ValueId moved =
      builder.add("Transpose", {reshape_to(builder, value, merged)}, {{"perm", order}});
  return reshape_to(builder, moved, restored);
}

}  // namespace tiercel
