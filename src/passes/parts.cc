#include "passes/parts.h"

#include <algorithm>
#include <numeric>

#include "ops/builder.h"
#include "ops/op_def.h"
#include "ops/part.h"

namespace tiercel {
namespace {

/// Where the first result of a node begins in its input.
struct Piece {
  size_t axis;
  int64_t first;
};

/// Whether the axis has a fixed size, and none before it has more than one position.
bool is_outermost(const Dims& shape, size_t axis) {
  return shape[axis].is_number() &&
         std::ranges::all_of(shape.slice(0, axis), [](Dim dim) { return dim == 1; });
}

std::optional<Piece> piece_of_slice(const Graph& graph, const Node& node, const Dims& whole) {
  const auto is_fixed = [&](ValueId id) { return id == kAbsent || graph.constant(id) != nullptr; };
  if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_fixed)) {
    return std::nullopt;
  }
  const auto list = [&](size_t input) {
    return node.input(input) == kAbsent ? Integers{}
                                        : to_vector<int64_t>(*graph.constant(node.inputs[input]));
  };
  const Integers starts = list(1);
  const Sizes axes =
      list(3).empty() ? all_axes(starts.size()) : normalize_axes(list(3), whole.size());
  const Dims& part = *graph.type(node.outputs[0]).shape;
  const size_t axis = std::ranges::mismatch(whole, part).in1 - whole.begin();
  if (axis == whole.size() || !is_outermost(whole, axis) ||
      !std::equal(whole.begin() + axis + 1, whole.end(), part.begin() + axis + 1) ||
      std::ranges::any_of(list(4), [](int64_t step) { return step != 1; })) {
    return std::nullopt;
  }
  const int64_t size = whole[axis].number();
  const int64_t start = starts[std::ranges::find(axes, static_cast<int64_t>(axis)) - axes.begin()];
  return Piece{axis, std::clamp<int64_t>(start < 0 ? start + size : start, 0, size)};
}

/// Of one position, which must be in range.
std::optional<Piece> piece_of_gather(const Graph& graph, const Node& node, const Dims& whole) {
  const Tensor* index = graph.constant(node.inputs[1]);
  const size_t axis = normalize_axis(node.attributes.integer("axis", 0), whole.size());
  if (index == nullptr || index->size() != 1 || !is_outermost(whole, axis)) {
    return std::nullopt;
  }
  const int64_t size = whole[axis].number();
  const int64_t given = to_vector<int64_t>(*index)[0];
  return given >= -size && given < size
             ? std::optional<Piece>({axis, given < 0 ? given + size : given})
             : std::nullopt;
}

std::optional<Piece> piece_of_split(const Graph& graph, const Node& node, const Dims& whole) {
  const size_t axis = normalize_axis(node.attributes.integer("axis", 0), whole.size());
  const auto is_fixed = [&](ValueId part) { return (*graph.type(part).shape)[axis].is_number(); };
  return is_outermost(whole, axis) && std::ranges::all_of(node.outputs, is_fixed)
             ? std::optional<Piece>({axis, 0})
             : std::nullopt;
}

std::optional<Piece> find_piece(const Graph& graph, const Node& node) {
  // An output is better written straight into the caller's memory.
  const auto fits = [&](ValueId id) {
    return graph.type(id).is_early() && graph.value(id).output_count == 0;
  };
  if ((node.op != "Slice" && node.op != "Gather" && node.op != "Split") ||
      !graph.type(node.inputs[0]).is_early() || !std::ranges::all_of(node.outputs, fits)) {
    return std::nullopt;
  }
  const auto find = node.op == "Slice" ? piece_of_slice
                                       : (node.op == "Gather" ? piece_of_gather : piece_of_split);
  return find(graph, node, *graph.type(node.inputs[0]).shape);
}

/// A Gather's result has the axes of its index in place of the one that it picks from.
ValueId with_index_axes(Builder& builder, ValueId part, int64_t axis, size_t index_rank) {
  if (index_rank == 0) {
    return builder.add("Squeeze", {part, builder.integers({axis})});
  }
  Integers added(index_rank - 1);
  std::iota(added.begin(), added.end(), axis);
  return added.empty() ? part : builder.add("Unsqueeze", {part, builder.integers(added)});
}

void replace_with_parts(Graph& graph, const Node& node, Piece piece) {
  Builder builder(graph, node.origin);
  const auto axis = static_cast<int64_t>(piece.axis);
  const bool is_gather = node.op == "Gather";
  std::vector<std::pair<ValueId, ValueId>> replacements;
  for (const ValueId output : node.outputs) {
    const int64_t count = is_gather ? 1 : (*graph.type(output).shape)[axis].number();
    if (graph.is_used(output)) {
      ValueId part = builder.add(kPartOp, {node.inputs[0]},
                                 {{"axis", axis}, {"first", piece.first}, {"count", count}});
      if (is_gather) {
        part = with_index_axes(builder, part, axis, graph.type(node.inputs[1]).shape->size());
      }
      // The old type may know the contents too.
      graph.set_type(part, graph.type(output));
      replacements.emplace_back(output, part);
    }
    piece.first += count;
  }
  for (const auto& [output, part] : replacements) {
    graph.replace(output, part);
  }
}

}  // namespace

void view_parts(Graph& graph) {
  for (const NodeId id : graph.schedule()) {
    if (const std::optional<Piece> piece = find_piece(graph, graph.node(id))) {
      replace_with_parts(graph, graph.node(id), *piece);
    }
  }
}

}  // namespace tiercel
