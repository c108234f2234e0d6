// Reads how a mask is made, to find the same mask without a tensor of queries by keys.
#pragma once

#include <optional>
#include <unordered_map>

#include "ops/builder.h"

namespace tiercel {

/// The sizes of a causal triangle: column j is the future of row i if j > i + columns - rows.
struct Triangle {
  Dim rows;
  Dim columns;

  bool operator==(const Triangle&) const = default;
};

/// A mask as values that broadcast to it.
struct MaskParts {
  /// All of the mask, or what is not the future of the triangle.
  ValueId seen;
  ValueId future = kAbsent;
  std::optional<Triangle> triangle = {};
};

/// It adds nodes that may stay unused.
class MaskReader {
 public:
  MaskReader(Graph& graph, bool finds_triangles)
      : graph_(graph), finds_triangles_(finds_triangles) {}

  MaskParts read(ValueId mask, int depth = kMaxDepth);

 private:
  static constexpr int kMaxDepth = 24;

  MaskParts read_constant(ValueId mask) const;
  MaskParts read_node(const Node& node, ValueId mask, int depth);
  std::optional<MaskParts> read_corner(ValueId mask);
  std::optional<MaskParts> read_trilu(const Node& node, int depth);
  std::optional<MaskParts> read_comparison(const Node& node, int depth);
  MaskParts read_elementwise(const Node& node, int depth);
  ValueId apply(const Node& node, const std::vector<ValueId>& inputs);
  ValueId add_scalar(double value, DType dtype);

  Graph& graph_;
  bool finds_triangles_;
  std::unordered_map<ValueId, MaskParts> known_;
};

/// Whether the triangle is that of the scores in every run in which its mask broadcasts to them.
bool fits_scores(const Triangle& triangle, Dim queries, Dim keys);

}  // namespace tiercel
