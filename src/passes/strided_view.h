// Where the elements of a value lie in an earlier one, when only views, Transposes and cuts came
// between them.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace tiercel {

struct StridedView {
  struct Run {
    Dim size;
    Dim stride;
  };
  using Runs = std::vector<Run>;

  /// Goes back from `value` as far as it can, but not beyond `stop`. Empty if the sizes of the
  /// values on the way cannot be matched with one another.
  static std::optional<StridedView> of(const Graph& graph, ValueId value, ValueId stop = kAbsent);

  /// The runs that make up each axis of `shape`. Empty if they cannot be cut so.
  std::optional<std::vector<Runs>> split(const Dims& shape) const;

  /// Whether the elements, seen with `shape`, are known to have `strides` in the root.
  bool has_strides(const Dims& shape, const Dims& strides) const;

  ValueId root;
  /// In the order of the value's elements, the outermost first. None has the size 1.
  Runs runs;
  Dim offset = 0;
};

}  // namespace tiercel
