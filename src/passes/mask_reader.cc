#include "passes/mask_reader.h"

#include <cstring>

#include "ops/activation.h"
#include "ops/op_def.h"
#include "ops/size_magnitude.h"
#include "passes/assumptions.h"
#include "passes/passes.h"
#include "passes/views.h"
#include "tensor/tensor_access.h"

namespace tiercel {
namespace {

constexpr int kMaxRampSteps = 12;

/// The elements of a constant, which may lie unaligned, compared bit by bit.
struct Elements {
  const char* data;
  int64_t size;

  const char* at(int64_t index) const { return data + index * size; }

  bool all_like(int64_t model, Range range) const {
    return range.size() == 0 ||
           (std::memcmp(at(model), at(range.begin), size) == 0 &&
            std::memcmp(at(range.begin), at(range.begin + 1), (range.size() - 1) * size) == 0);
  }
};

bool is_triangular(const Elements& elements, int64_t count, int64_t rows, int64_t columns) {
  for (int64_t first = 0; first < count; first += columns) {
    const int64_t edge = first + first / columns % rows + columns - rows + 1;
    if (!elements.all_like(0, {first, edge}) ||
        !elements.all_like(columns - 1, {edge, first + columns})) {
      return false;
    }
  }
  return true;
}

std::span<const Dim> without_leading_ones(const Dims& shape) {
  return {std::ranges::find_if(shape, [](Dim size) { return size != 1; }), shape.end()};
}

/// The first element of a value whose every other element is one more than the last.
std::optional<Dim> find_ramp_start(const Graph& graph, ValueId value) {
  Dim start = 0;
  for (int step = 0; step < kMaxRampSteps && graph.value(value).producer != kAbsent; ++step) {
    const Node& node = graph.node(graph.value(value).producer);
    if (node.op == "Range") {
      const std::optional<Dim> first = known_scalar(graph, node.inputs[0]);
      const bool counts = first && is_modest(*first, DType::kInt64) &&
                          known_scalar(graph, node.inputs[2]) == Dim(1);
      return counts ? std::optional(start + *first) : std::nullopt;
    }
    value = node.input(0);
    if (node.op == "Add") {
      const size_t side = known_scalar(graph, node.inputs[1]) ? 1 : 0;
      const std::optional<Dim> added = known_scalar(graph, node.inputs[side]);
      if (!added || !is_modest(*added, DType::kInt64)) {
        break;
      }
      start = start + *added;
      value = node.inputs[1 - side];
    } else if (!node.definition->has(kView)) {
      break;
    }
  }
  return std::nullopt;
}

/// start + row * down + column * across, over the last two axes.
struct Plane {
  Dim start = 0;
  int down = 0;
  int across = 0;
  Triangle sizes = {1, 1};
};

/// Empty if both vary along one axis, where they might broadcast.
std::optional<Plane> subtract(const std::optional<Plane>& a, const std::optional<Plane>& b) {
  if (!a || !b || a->down * b->down != 0 || a->across * b->across != 0) {
    return std::nullopt;
  }
  return Plane{a->start - b->start,
               a->down - b->down,
               a->across - b->across,
               {a->sizes.rows * b->sizes.rows, a->sizes.columns * b->sizes.columns}};
}

std::optional<Plane> find_plane(const Graph& graph, ValueId value, bool may_subtract = true) {
  const Type& type = graph.type(value);
  if (type.dtype != DType::kInt64 || !type.is_early()) {
    return std::nullopt;
  }
  if (const std::optional<Dim> number = known_scalar(graph, value)) {
    return is_modest(*number, type.dtype) ? std::optional(Plane{*number}) : std::nullopt;
  }
  if (const Node* difference = graph.producer(value, "Sub"); difference && may_subtract) {
    return subtract(find_plane(graph, difference->inputs[0], false),
                    find_plane(graph, difference->inputs[1], false));
  }
  const std::span<const Dim> shape = without_leading_ones(*type.shape);
  const std::optional<Dim> start = find_ramp_start(graph, value);
  if (start && shape.size() == 1) {
    return Plane{*start, 0, 1, {1, shape[0]}};
  }
  const bool runs_down = start && shape.size() == 2 && shape[1] == 1;
  return runs_down ? std::optional(Plane{*start, 1, 0, {shape[0], 1}}) : std::nullopt;
}

/// Whether row 0 sees the columns up to `last_seen`.
bool has_diagonal(const Triangle& triangle, Dim last_seen) {
  return last_seen + triangle.rows == triangle.columns;
}

/// The input of a node that only puts axes of size 1 in front, or takes them away.
ValueId before_idle_node(const Graph& graph, const Node& node, ValueId result) {
  const std::optional<Cut> cut = find_cut(graph, result);
  if ((!node.definition->has(kView) && !(cut && cut->step == 1)) ||
      !graph.type(node.inputs[0]).shape) {
    return kAbsent;
  }
  const bool is_idle = std::ranges::equal(without_leading_ones(*graph.type(node.inputs[0]).shape),
                                          without_leading_ones(*graph.type(result).shape));
  return is_idle ? node.inputs[0] : kAbsent;
}

}  // namespace

MaskParts MaskReader::read(ValueId mask, int depth) {
  if (const auto found = known_.find(mask); found != known_.end()) {
    return found->second;
  }
  const NodeId producer = graph_.value(mask).producer;
  const Type& type = graph_.type(mask);
  if (depth == 0 || !type.shape || !is_numeric(type.dtype) || is_packed(type.dtype)) {
    return {mask};
  }
  const MaskParts parts =
      producer == kAbsent ? read_constant(mask) : read_node(graph_.node(producer), mask, depth - 1);
  return known_[mask] = parts;
}

MaskParts MaskReader::read_constant(ValueId mask) const {
  const Tensor* tensor = graph_.constant(mask);
  if (tensor == nullptr || tensor->size() < 2) {
    return {mask};
  }
  const Elements elements{static_cast<const char*>(tensor->data()), element_size(tensor->dtype())};
  const auto count = static_cast<int64_t>(tensor->size());
  const auto element = [&](int64_t index) {
    return graph_.add_constant(TensorAccess::copy_of(tensor->dtype(), elements.at(index), {}));
  };
  if (elements.all_like(0, {0, count})) {
    return {element(0)};
  }
  const Shape& shape = tensor->shape();
  const int64_t rows = shape.size() > 1 ? shape[shape.size() - 2] : 1;
  if (finds_triangles_ && rows > 1 && rows <= shape.back() &&
      is_triangular(elements, count, rows, shape.back())) {
    return {element(0), element(shape.back() - 1), Triangle{rows, shape.back()}};
  }
  return {mask};
}

MaskParts MaskReader::read_node(const Node& node, ValueId mask, int depth) {
  if (node.op == "Expand") {
    return read(node.inputs[0], depth);
  }
  if (node.op == "ConstantOfShape") {
    const auto* value = node.attributes.find<Tensor>("value");
    return {value != nullptr ? graph_.add_constant(TensorAccess::copy_of(
                                   value->dtype(), TensorAccess::elements(*value), {}))
                             : add_scalar(0, DType::kFloat32)};
  }
  if (const ValueId input = before_idle_node(graph_, node, mask); input != kAbsent) {
    const MaskParts parts = read(input, depth);
    return parts.seen == input && !parts.triangle ? MaskParts{mask} : parts;
  }
  if (node.attributes.has(kKeepsShape)) {
    return read_corner(mask).value_or(MaskParts{mask});
  }
  if (node.op == "Trilu") {
    return read_trilu(node, depth).value_or(MaskParts{mask});
  }
  if (const std::optional<MaskParts> parts = read_comparison(node, depth)) {
    return *parts;
  }
  constexpr auto kMaskOps = std::to_array<std::string_view>(
      {"Add", "And", "Cast", "Equal", "Mul", "Not", "Or", "Sub", "Where"});
  return std::ranges::count(kMaskOps, node.op) > 0 ? read_elementwise(node, depth)
                                                   : MaskParts{mask};
}

/// GPT-2 keeps a square mask for its longest input, and cuts out the part that it needs.
std::optional<MaskParts> MaskReader::read_corner(ValueId mask) {
  const Dims& shape = *graph_.type(mask).shape;
  Dim diagonal = 0;
  ValueId whole = mask;
  for (int step = 0; step < 2 && graph_.constant(whole) == nullptr; ++step) {
    const Node* reshape = graph_.producer(whole, "Reshape");
    const bool is_settled = reshape != nullptr && reshape->attributes.has(kKeepsShape);
    const std::optional<Cut> cut = is_settled ? find_cut(graph_, reshape->inputs[0]) : std::nullopt;
    if (!cut || cut->axis + 2 < shape.size()) {
      return std::nullopt;
    }
    diagonal = cut->axis + 1 == shape.size() ? diagonal - cut->first : diagonal + cut->first;
    whole = cut->whole;
  }
  MaskParts parts = graph_.constant(whole) != nullptr ? read(whole) : MaskParts{whole};
  if (!parts.triangle || parts.triangle->rows != parts.triangle->columns) {
    return std::nullopt;
  }
  parts.triangle = {shape[shape.size() - 2], shape.back()};
  return has_diagonal(*parts.triangle, diagonal) ? std::optional(parts) : std::nullopt;
}

std::optional<MaskParts> MaskReader::read_trilu(const Node& node, int depth) {
  const Type& type = graph_.type(node.outputs[0]);
  const Triangle triangle{(*type.shape)[type.shape->size() - 2], type.shape->back()};
  const bool is_upper = node.attributes.flag("upper", true);
  const std::optional<Dim> diagonal =
      node.input(1) != kAbsent ? known_scalar(graph_, node.inputs[1]) : Dim(0);
  if (!finds_triangles_ || !diagonal || !is_modest(*diagonal, DType::kInt64) ||
      !has_diagonal(triangle, *diagonal - (is_upper ? 1 : 0))) {
    return std::nullopt;
  }
  const MaskParts input = read(node.inputs[0], depth);
  if (input.triangle) {
    return std::nullopt;
  }
  const ValueId zero = add_scalar(0, type.dtype);
  return is_upper ? MaskParts{zero, input.seen, triangle} : MaskParts{input.seen, zero, triangle};
}

std::optional<MaskParts> MaskReader::read_comparison(const Node& node, int depth) {
  const bool is_less = node.op == "Less" || node.op == "LessOrEqual";
  if (!is_less && node.op != "Greater" && node.op != "GreaterOrEqual") {
    return std::nullopt;
  }
  const auto operand = [&](size_t index) {
    const MaskParts parts = read(node.inputs[index], depth);
    return parts.triangle ? std::nullopt : find_plane(graph_, parts.seen);
  };
  // The node tests whether this is 0 or less.
  std::optional<Plane> excess = subtract(operand(is_less ? 0 : 1), operand(is_less ? 1 : 0));
  if (!excess) {
    return std::nullopt;
  }
  const Dim start = excess->start + (node.op.ends_with("Equal") ? 0 : 1);
  if (excess->down <= 0 && excess->across <= 0 && start.is_number() && start.number() <= 0) {
    return MaskParts{add_scalar(1, DType::kBool)};
  }
  const bool marks_seen = excess->across > 0;
  if (!finds_triangles_ || excess->down * excess->across != -1 ||
      !has_diagonal(excess->sizes, marks_seen ? start * -1 : start - 1)) {
    return std::nullopt;
  }
  return MaskParts{add_scalar(marks_seen ? 1 : 0, DType::kBool),
                   add_scalar(marks_seen ? 0 : 1, DType::kBool), excess->sizes};
}

MaskParts MaskReader::read_elementwise(const Node& node, int depth) {
  std::vector<ValueId> seen;
  std::vector<ValueId> future;
  std::optional<Triangle> triangle;
  for (const ValueId input : node.inputs) {
    const MaskParts parts = read(input, depth);
    if (triangle && parts.triangle && triangle != parts.triangle) {
      return {node.outputs[0]};
    }
    triangle = triangle ? triangle : parts.triangle;
    seen.push_back(parts.seen);
    future.push_back(parts.triangle ? parts.future : parts.seen);
  }
  return {apply(node, seen), triangle ? apply(node, future) : kAbsent, triangle};
}

/// What the node gives for other inputs, with no work that a constant among them makes needless.
ValueId MaskReader::apply(const Node& node, const std::vector<ValueId>& inputs) {
  const bool is_logical = node.op == "And" || node.op == "Or";
  for (size_t side = 0; is_logical && side < 2; ++side) {
    if (const std::optional<double> flag = scalar_constant(graph_, inputs[side])) {
      return inputs[(*flag != 0) == (node.op == "Or") ? side : 1 - side];
    }
  }
  if (const std::optional<double> flag = scalar_constant(graph_, inputs[0]);
      flag && node.op == "Where") {
    return inputs[*flag != 0 ? 1 : 2];
  }
  if (inputs == node.inputs) {
    return node.outputs[0];
  }
  return folded(graph_, Builder(graph_, node.origin).add(node.op, inputs, node.attributes));
}

ValueId MaskReader::add_scalar(double value, DType dtype) {
  return Builder(graph_, {}).scalar(value, dtype);
}

// A triangle with one column is broadcast along the keys. It then has one row, and no future.
bool fits_scores(const Triangle& triangle, Dim queries, Dim keys) {
  return triangle.rows == queries &&
         (triangle.columns == keys || (triangle.columns - triangle.rows).is_non_negative());
}

}  // namespace tiercel
