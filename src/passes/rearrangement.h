// What Transpose, DepthToSpace, SpaceToDepth and the views between them do to the order of
// elements.
#pragma once

#include <optional>

#include "ops/builder.h"

namespace tiercel {

/// Sees an array with `shape`, and puts those axes in `order`.
struct Rearrangement {
  Dims shape;
  Sizes order;

  /// Empty unless the node is one, and its sizes follow from those of the graph's inputs.
  static std::optional<Rearrangement> of(const Graph& graph, const Node& node);

  /// This and then `next` as one. Empty if the two cut the elements into axes that do not nest.
  std::optional<Rearrangement> then(const Rearrangement& next) const;

  bool moves_elements() const;

  /// Adds nodes that rearrange `input` and give the result `result_shape`.
  ValueId apply(Builder& builder, ValueId input, const Dims& result_shape) const;
};

/// Whether the two shapes are known to have equally many elements in every run.
bool are_equally_large(const Dims& first, const Dims& second);

}  // namespace tiercel
