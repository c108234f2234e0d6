#include "passes/strided_view.h"

#include "ops/movement.h"
#include "ops/op_def.h"
#include "passes/views.h"

namespace tiercel {
namespace {

using Run = StridedView::Run;
using Runs = StridedView::Runs;

constexpr size_t kMaxSteps = 16;

/// A Slice, a part of a Split, or a Gather of one index, which may also drop its axis.
struct Part {
  size_t axis;
  Dim first;
  Dim count;
};

std::optional<Part> find_part(const Graph& graph, const Node& node, ValueId value) {
  if (const std::optional<Cut> cut = find_cut(graph, value)) {
    const Part part{cut->axis, cut->first, (*graph.type(value).shape)[cut->axis]};
    return cut->step == 1 && all_numbers({part.first, part.count}) ? std::optional(part)
                                                                   : std::nullopt;
  }
  const std::optional<Dim> index =
      node.op == "Gather" ? known_scalar(graph, node.inputs[1]) : std::nullopt;
  if (!index) {
    return std::nullopt;
  }
  const Dims& shape = *graph.type(node.inputs[0]).shape;
  const size_t axis = normalize_axis(node.attributes.integer("axis", 0), shape.size());
  const Dim first = *index;
  const bool is_inside = all_numbers({first, shape[axis]}) && first.number() >= 0 &&
                         first.number() < shape[axis].number();
  return is_inside ? std::optional(Part{axis, first, 1}) : std::nullopt;
}

bool is_followed(const Graph& graph, ValueId value) {
  if (graph.value(value).producer == kAbsent) {
    return false;
  }
  const Node& node = graph.node(graph.value(value).producer);
  return !node.inputs.empty() && node.inputs[0] != kAbsent &&
         has_plain_shape(graph.type(node.inputs[0])) &&
         (node.definition->has(kView) || node.op == "Transpose" || find_part(graph, node, value));
}

/// Moves the view on to `value`, from the input of its producer.
bool follow(const Graph& graph, ValueId value, StridedView& view) {
  const Node& node = graph.node(graph.value(value).producer);
  const Dims& shape = *graph.type(node.inputs[0]).shape;
  if (node.definition->has(kView)) {
    return are_equal_products(product(shape), product(*graph.type(value).shape));
  }
  std::optional<std::vector<Runs>> axes = view.split(shape);
  if (!axes) {
    return false;
  }
  if (const std::optional<Part> part = find_part(graph, node, value)) {
    Runs& runs = (*axes)[part->axis];
    if (runs.size() != 1) {
      return false;
    }
    view.offset = view.offset + part->first * runs[0].stride;
    runs = part->count == 1 ? Runs{} : Runs{{part->count, runs[0].stride}};
  }
  view.runs.clear();
  for (const int64_t axis : node.op == "Transpose" ? permutation(node.attributes, shape.size())
                                                   : all_axes(shape.size())) {
    view.runs.insert(view.runs.end(), (*axes)[axis].begin(), (*axes)[axis].end());
  }
  return true;
}

}  // namespace

std::optional<StridedView> StridedView::of(const Graph& graph, ValueId value, ValueId stop) {
  if (!has_plain_shape(graph.type(value))) {
    return std::nullopt;
  }
  std::vector<ValueId> path;
  while (value != stop && path.size() < kMaxSteps && is_followed(graph, value)) {
    path.push_back(value);
    value = graph.node(graph.value(value).producer).inputs[0];
  }
  StridedView view{.root = value, .runs = {}};
  const Dims& shape = *graph.type(value).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) {
      view.runs.push_back({shape[axis], product(shape.slice(axis + 1, shape.size()))});
    }
  }
  const bool is_matched = std::all_of(path.rbegin(), path.rend(),
                                      [&](ValueId next) { return follow(graph, next, view); });
  return is_matched ? std::optional(view) : std::nullopt;
}

std::optional<std::vector<Runs>> StridedView::split(const Dims& shape) const {
  std::vector<Runs> axes;
  Runs rest(runs.rbegin(), runs.rend());
  for (Dim needed : shape) {
    Runs& own = axes.emplace_back();
    while (needed != 1 && !rest.empty()) {
      Run& next = rest.back();
      if (const std::optional<Dim> more = exact_quotient(needed, next.size)) {
        own.push_back(next);
        rest.pop_back();
        needed = *more;
      } else if (const std::optional<Dim> inner = exact_quotient(next.size, needed)) {
        own.push_back({std::exchange(needed, 1), next.stride * *inner});
        next.size = *inner;
      } else {
        return std::nullopt;
      }
    }
    if (needed != 1) {
      return std::nullopt;
    }
  }
  return rest.empty() ? std::optional(axes) : std::nullopt;
}

bool StridedView::has_strides(const Dims& shape, const Dims& strides) const {
  const std::optional<std::vector<Runs>> axes = split(shape);
  for (size_t axis = 0; axes && axis < shape.size(); ++axis) {
    Dim stride = strides[axis];
    for (auto run = (*axes)[axis].rbegin(); run != (*axes)[axis].rend(); ++run) {
      if (!are_equal_products(run->stride, stride)) {
        return false;
      }
      stride = stride * run->size;
    }
  }
  return axes.has_value();
}

}  // namespace tiercel
