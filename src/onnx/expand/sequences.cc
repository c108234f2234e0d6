// Exporters wrap plain splits and joins in sequences. Where a sequence's elements are known, its
// users take them directly, and so keep their shapes and planned memory.
#include "onnx/expansion.h"
#include "ops/shape_context.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

/// Each operation on a known sequence lists all its elements again.
constexpr int64_t kMaxKnownElements = 256;

using Values = std::vector<ValueId>;

std::optional<Values> known_elements(const Graph& graph, ValueId sequence) {
  if (graph.producer(sequence, "SequenceEmpty") != nullptr) {
    return Values{};
  }
  const Node* construct = graph.producer(sequence, "SequenceConstruct");
  if (construct == nullptr || std::ssize(construct->inputs) > kMaxKnownElements) {
    return std::nullopt;
  }
  return construct->inputs;
}

/// Absent unless they are few, since many nodes may read one large constant.
std::optional<Integers> constant_integers(const Graph& graph, ValueId value) {
  const Tensor* constant = graph.constant(value);
  if (constant == nullptr || !is_integer(constant->dtype()) ||
      static_cast<int64_t>(constant->size()) > kMaxKnownElements) {
    return std::nullopt;
  }
  return to_vector<int64_t>(*constant);
}

// Each adds the node itself first. That checks it, and it goes away if nothing uses it.

Outputs expand_at(Builder& builder, OnnxNode& node) {
  Outputs general = add_as_is(builder, node);
  const std::optional<Values> elements = known_elements(builder.graph(), node.inputs[0]);
  const std::optional<Integers> position = constant_integers(builder.graph(), node.inputs[1]);
  if (!elements || !position || position->size() != 1 ||
      position->front() >= std::ssize(*elements) || position->front() < -std::ssize(*elements)) {
    return general;
  }
  return {(*elements)[normalize_axis(position->front(), elements->size())]};
}

Outputs expand_insert(Builder& builder, OnnxNode& node) {
  Outputs general = add_as_is(builder, node);
  std::optional<Values> elements = known_elements(builder.graph(), node.inputs[0]);
  if (!elements || node.input(2) != kAbsent) {
    return general;
  }
  elements->push_back(node.inputs[1]);
  return {builder.add("SequenceConstruct", *elements)};
}

Outputs expand_concat(Builder& builder, OnnxNode& node) {
  Outputs general = add_as_is(builder, node);
  std::optional<Values> elements = known_elements(builder.graph(), node.inputs[0]);
  if (!elements || elements->empty()) {
    return general;
  }
  const int64_t axis = node.attributes.get<int64_t>("axis");
  if (node.attributes.flag("new_axis")) {
    for (ValueId& element : *elements) {
      element = builder.add("Unsqueeze", {element, builder.integers({axis})});
    }
  }
  return {builder.add("Concat", *elements, {{"axis", axis}})};
}

/// The lengths of a SplitToSequence's parts, if they are few and known.
std::optional<Integers> known_lengths(const Graph& graph, const OnnxNode& node, int64_t axis) {
  const ValueId split = node.input(1);
  std::optional<Integers> given = split == kAbsent ? Integers{1} : constant_integers(graph, split);
  if (given && split != kAbsent && graph.type(split).has_rank(1)) {
    return given;
  }
  const std::optional<Dims>& shape = graph.type(node.inputs[0]).shape;
  if (!given || given->size() != 1 || given->front() <= 0 || !shape) {
    return std::nullopt;
  }
  // A wrong axis is left to the kernel, since the node may be in a branch that never runs.
  if (axis < -std::ssize(*shape) || axis >= std::ssize(*shape)) {
    return std::nullopt;
  }
  const Dim total = (*shape)[normalize_axis(axis, shape->size())];
  if (!total.is_number() || total.number() / given->front() > kMaxKnownElements) {
    return std::nullopt;
  }
  Integers lengths;
  for (int64_t rest = total.number(); rest > 0; rest -= given->front()) {
    lengths.push_back(std::min(rest, given->front()));
  }
  return lengths;
}

Outputs expand_split(Builder& builder, OnnxNode& node) {
  Outputs general = add_as_is(builder, node);
  const int64_t axis = node.attributes.integer("axis", 0);
  const std::optional<Integers> lengths = known_lengths(builder.graph(), node, axis);
  if (!lengths || lengths->empty()) {
    return general;
  }
  Values parts = builder.add_node({.op = "Split",
                                   .inputs = {node.inputs[0], builder.integers(*lengths)},
                                   .attributes = {{"axis", axis}}},
                                  lengths->size());
  if (node.input(1) == kAbsent && !node.attributes.flag("keepdims", true)) {
    for (ValueId& part : parts) {
      part = builder.add("Squeeze", {part, builder.integers({axis})});
    }
  }
  return {builder.add("SequenceConstruct", parts)};
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"ConcatFromSequence", expand_concat},
    {"SequenceAt", expand_at},
    {"SequenceInsert", expand_insert},
    {"SplitToSequence", expand_split},
});

}  // namespace

std::span<const Expansion> sequence_expansions() { return kExpansions; }

}  // namespace tiercel
