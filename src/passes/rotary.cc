// Rotary embeddings that are written as formulas. A pair is an element of each half of a head, or
// two neighbours.
#include "ops/rotary_embedding.h"
#include "ops/shape_context.h"
#include "passes/attention.h"
#include "passes/pattern.h"
#include "passes/views.h"

namespace tiercel {
namespace {

using namespace pattern;

/// The first and the second elements of all pairs.
struct Pairs {
  std::array<ValueId, 2> halves;
  bool is_interleaved;
};

const Node* find_join_of_two(const Graph& graph, ValueId value) {
  const Node* concat = graph.producer(value, "Concat");
  if (concat == nullptr || concat->inputs.size() != 2 || !graph.type(value).shape) {
    return nullptr;
  }
  const size_t rank = graph.type(value).shape->size();
  return normalize_axis(concat->attributes.get<int64_t>("axis"), rank) + 1 == rank ? concat
                                                                                   : nullptr;
}

/// The pairs of which `value` is put together.
std::optional<Pairs> find_joined_pairs(const Graph& graph, ValueId value) {
  if (const Node* concat = find_join_of_two(graph, value)) {
    return Pairs{{concat->inputs[0], concat->inputs[1]}, false};
  }
  const Node* reshape = graph.producer(value, "Reshape");
  const Node* stack = reshape != nullptr ? find_join_of_two(graph, reshape->inputs[0]) : nullptr;
  if (stack == nullptr || !graph.type(value).has_rank(4)) {
    return std::nullopt;
  }
  const Dims& shape = *graph.type(value).shape;
  const Dims half{shape[0], shape[1], shape[2], floor_div(shape[3], Dim(2))};
  Pairs pairs{{}, true};
  for (size_t side = 0; side < 2; ++side) {
    const Node* unsqueeze = graph.producer(stack->inputs[side], "Unsqueeze");
    if (unsqueeze == nullptr || graph.type(unsqueeze->inputs[0]).shape != half ||
        graph.type(stack->inputs[side]).shape != Dims{half[0], half[1], half[2], half[3], 1}) {
      return std::nullopt;
    }
    pairs.halves[side] = unsqueeze->inputs[0];
  }
  return pairs;
}

/// The heads that were taken apart into `pairs`, or kAbsent.
ValueId find_heads(const Graph& graph, const Pairs& pairs) {
  const std::optional<Columns> first = find_columns(graph, pairs.halves[0]);
  if (!first) {
    return kAbsent;
  }
  const Type& type = graph.type(first->whole);
  const int64_t count = first->count;
  const int64_t step = pairs.is_interleaved ? 2 : 1;
  const Columns second{first->whole, pairs.is_interleaved ? 1 : count, count, step};
  const bool fits = can_split_heads(type.dtype) && type.has_rank(4) &&
                    type.shape->back() == Dim(count) * 2 &&
                    first == Columns{first->whole, 0, count, step} &&
                    find_columns(graph, pairs.halves[1]) == second;
  return fits ? first->whole : kAbsent;
}

struct Rotation {
  ValueId heads;
  ValueId cosines;
  ValueId sines;
  int64_t turned;
  bool is_interleaved;
};

/// The tables must have `columns`, and may not make the result larger than the heads.
Replacement add_rotation(Builder& builder, const Rotation& rotation, int64_t columns) {
  const Graph& graph = builder.graph();
  Dims shape = *graph.type(rotation.heads).shape;
  shape.back() = columns;
  for (const ValueId table : {rotation.cosines, rotation.sines}) {
    const std::optional<Dims>& own = graph.type(table).shape;
    if (!own || own->empty() || own->back() != columns || broadcast_shapes(shape, *own) != shape) {
      return std::nullopt;
    }
  }
  return builder.add(kSplitHeadsOp, {rotation.heads, rotation.cosines, rotation.sines},
                     {{"turned", rotation.turned},
                      {"interleaved", static_cast<int64_t>(rotation.is_interleaved)}});
}

/// x * cos + (-second, first) * sin, with an angle for each element.
Replacement from_swapped_pairs(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const std::optional<Pairs> swapped = find_joined_pairs(graph, match["swapped"]);
  const Node* negation = swapped ? graph.producer(swapped->halves[0], "Neg") : nullptr;
  if (negation == nullptr || find_heads(graph, {{swapped->halves[1], negation->inputs[0]},
                                                swapped->is_interleaved}) != match["x"]) {
    return std::nullopt;
  }
  const int64_t depth = graph.type(match["x"]).shape->back().number();
  return add_rotation(
      builder, {match["x"], match["cos"], match["sin"], depth, swapped->is_interleaved}, depth);
}

bool is_product(const Graph& graph, ValueId value, ValueId a, ValueId b) {
  const Node* node = graph.producer(value, "Mul");
  return node != nullptr && std::ranges::is_permutation(node->inputs, std::array{a, b});
}

/// (first * cos - second * sin, second * cos + first * sin), with an angle for each pair.
Replacement from_turned_pairs(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const std::optional<Pairs> turned = find_joined_pairs(graph, match.root().outputs[0]);
  const Node* difference = turned ? graph.producer(turned->halves[0], "Sub") : nullptr;
  const Node* sum = turned ? graph.producer(turned->halves[1], "Add") : nullptr;
  const Node* left = difference != nullptr ? graph.producer(difference->inputs[0], "Mul") : nullptr;
  const Node* right = left != nullptr ? graph.producer(difference->inputs[1], "Mul") : nullptr;
  for (size_t order = 0; sum != nullptr && right != nullptr && order < 8; ++order) {
    // Each of the three operands may come first.
    const auto [in_left, in_right, in_sum] = std::array{order & 1, (order >> 1) & 1, order >> 2};
    const Pairs pairs{{left->inputs[in_left], right->inputs[in_right]}, turned->is_interleaved};
    const ValueId cosines = left->inputs[1 - in_left];
    const ValueId sines = right->inputs[1 - in_right];
    const ValueId heads = find_heads(graph, pairs);
    if (heads != kAbsent && is_product(graph, sum->inputs[in_sum], pairs.halves[1], cosines) &&
        is_product(graph, sum->inputs[1 - in_sum], pairs.halves[0], sines)) {
      const int64_t depth = graph.type(heads).shape->back().number();
      return add_rotation(builder, {heads, cosines, sines, depth, pairs.is_interleaved}, depth / 2);
    }
  }
  return std::nullopt;
}

/// Some models turn only the first elements of each head.
Replacement take_in_rest(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  Node rotation = match.node("rotation");
  const std::optional<Columns> turned = find_columns(graph, rotation.inputs[kRotaryHeads]);
  if (!turned || find_join_of_two(graph, match.root().outputs[0]) == nullptr) {
    return std::nullopt;
  }
  const int64_t rest = graph.type(turned->whole).shape->back().number() - turned->count;
  if (turned != Columns{turned->whole, 0, turned->count} ||
      find_columns(graph, match["rest"]) != Columns{turned->whole, turned->count, rest}) {
    return std::nullopt;
  }
  rotation.inputs[kRotaryHeads] = turned->whole;
  return builder.add_node(std::move(rotation), 1).front();
}

/// ONNX's operator becomes ours where it can share a step with the Transposes round it.
Replacement from_operator(const Match& match, Builder& builder) {
  const Node& node = match.root();
  const Type& heads = builder.graph().type(node.inputs[kRotaryHeads]);
  const Type& table = builder.graph().type(node.inputs[kRotaryCosines]);
  if (node.input(kRotaryPositions) != kAbsent || !can_split_heads(heads.dtype) ||
      !heads.has_rank(4) || !table.has_rank(3) ||
      !table.is_same_tensor_type(builder.graph().type(node.inputs[kRotarySines])) ||
      !all_numbers({heads.shape->back(), table.shape->back()})) {
    return std::nullopt;
  }
  const auto for_all_heads = [&](size_t input) {
    return builder.add("Unsqueeze", {node.inputs[input], builder.integers({1})});
  };
  const int64_t pairs = table.shape->back().number();
  return add_rotation(builder,
                      {node.inputs[kRotaryHeads], for_all_heads(kRotaryCosines),
                       for_all_heads(kRotarySines), 2 * pairs, node.attributes.flag("interleaved")},
                      pairs);
}

}  // namespace

void recognize_rotary(Graph& graph) {
  const std::array rules{
      Rule{any("x") * any("cos") + any("swapped") * any("sin"), from_swapped_pairs},
      Rule{one_of({"Concat", "Reshape"}), from_turned_pairs},
      Rule{op("Concat", {op(kSplitHeadsOp).as("rotation"), any("rest")}), take_in_rest},
      Rule{op("RotaryEmbedding"), from_operator},
  };
  apply_rules(graph, rules);
}

}  // namespace tiercel
