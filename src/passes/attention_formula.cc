// Finds attention that is written as its formula, by walking back from each matrix product.
#include <cmath>

#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/builder.h"
#include "ops/matmul.h"
#include "passes/attention.h"
#include "passes/trail.h"

namespace tiercel {
namespace {

/// With deeper heads the two products are most of the work, and are done best on their own.
constexpr int64_t kDeepestHead = 128;

struct Formula {
  /// From the weights of the values back to the product of queries and keys.
  Trail scores;
  AttentionForm form = AttentionForm::kFormula;
  ValueId mask = kAbsent;
  /// For a mask of bool.
  std::optional<double> hidden_score = {};
  bool marks_hidden = false;
};

bool is_plain_product(const Node* node) {
  return node != nullptr && node->op == "MatMul" && node->inputs.size() == 2 &&
         !node->attributes.has(kFusedActivation) && !node->attributes.has(kNarrowWeights);
}

/// Passes Where(IsNaN(weights), 0, weights), and the Softmax.
bool pass_softmax(const Graph& graph, Formula& formula) {
  Trail& trail = formula.scores;
  while (trail.pass_float_cast()) {
  }
  size_t readers = 1;
  if (const Node* guard = trail.producer("Where")) {
    const Trail test(graph, guard->inputs[0]);
    const Node* is_nan = test.producer("IsNaN");
    if (is_nan == nullptr || !test.is_exclusive() || is_nan->inputs[0] != guard->inputs[2] ||
        scalar_constant(graph, guard->inputs[1]) != 0.0) {
      return false;
    }
    formula.form = AttentionForm::kGuardedFormula;
    trail.step(2);
    readers = trail.pass_float_cast(2) ? 1 : 2;
  }
  const Node* softmax = trail.producer("Softmax");
  if (softmax == nullptr || !trail.type().shape) {
    return false;
  }
  const int64_t axis = softmax->attributes.integer("axis", -1);
  const bool is_last = axis == -1 || axis + 1 == std::ssize(*trail.type().shape);
  trail.step(0, readers);
  return is_last;
}

/// A Cast that narrows could turn the lowest numbers of a mask into -infinity.
bool pass_widening(Trail& trail) {
  return trail.type().dtype == DType::kFloat32 && trail.pass_float_cast();
}

bool reach_product(Trail& trail) {
  while (trail.pass_scale() || pass_widening(trail)) {
  }
  return is_plain_product(trail.producer("MatMul")) && trail.is_exclusive();
}

/// Goes from the input of the Softmax to the product, past a mask if there is one.
bool pass_mask(const Graph& graph, Formula& formula) {
  pass_widening(formula.scores);
  const Node* choice = formula.scores.producer("Where");
  const Node* masking = choice != nullptr ? choice : formula.scores.producer("Add");
  if (masking == nullptr) {
    return reach_product(formula.scores);
  }
  const size_t first = choice != nullptr ? 1 : 0;
  for (size_t side = 0; side < 2; ++side) {
    const ValueId other = masking->inputs[first + 1 - side];
    Trail trail = formula.scores;
    trail.step(first + side);
    if (reach_product(trail) && (choice == nullptr || scalar_constant(graph, other))) {
      formula.scores = trail;
      formula.mask = choice != nullptr ? choice->inputs[0] : other;
      formula.hidden_score = choice != nullptr ? scalar_constant(graph, other) : std::nullopt;
      formula.marks_hidden = choice != nullptr && side == 1;
      return true;
    }
  }
  return false;
}

/// PyTorch swaps the last two of four axes while it has the first two merged.
bool pass_swap_in_three_axes(const Graph& graph, Trail& keys) {
  Trail trail = keys;
  const Node* split = trail.producer("Reshape");
  if (split == nullptr || !trail.pass_view() || !trail.pass_transpose({0, 2, 1})) {
    return false;
  }
  const Node* merge = trail.producer("Reshape");
  if (merge == nullptr || !trail.pass_view() || !trail.type().has_rank(4)) {
    return false;
  }
  // A size that may be 0 at run time makes a Reshape's shape differ from its target's expression.
  const auto has_sizes = [&](const Node& reshape, size_t first, const Dims& sizes) {
    const auto ends_so = [&](const std::optional<Dims>& dims) {
      return dims && dims->size() == first + sizes.size() &&
             std::equal(sizes.begin(), sizes.end(), dims->begin() + first);
    };
    return ends_so(graph.type(reshape.outputs[0]).shape) ||
           ends_so(graph.type(reshape.inputs[1]).contents);
  };
  const Dims& shape = *trail.type().shape;
  if (!has_sizes(*merge, 1, {shape[2], shape[3]}) ||
      !has_sizes(*split, 0, {shape[0], shape[1], shape[3], shape[2]})) {
    return false;
  }
  keys = trail;
  return true;
}

void pass_scales(Trail& trail) {
  while (trail.pass_scale()) {
  }
}

/// The operands of the two products.
struct Factors {
  Trail queries;
  Trail keys;
  Trail values;
  /// Whether the keys have their positions as the last axis.
  bool has_swapped_keys;
};

Factors find_factors(const Graph& graph, const Node& scoring, const Node& weighing) {
  Factors factors{{graph, scoring.inputs[0]},
                  {graph, scoring.inputs[1]},
                  {graph, weighing.inputs[1]},
                  !scoring.attributes.flag(kTransposeB)};
  pass_scales(factors.queries);
  pass_scales(factors.keys);
  if (factors.has_swapped_keys &&
      (factors.keys.pass_transpose({0, 1, 3, 2}) || factors.keys.pass_transpose({0, 2, 1}) ||
       pass_swap_in_three_axes(graph, factors.keys))) {
    factors.has_swapped_keys = false;
    pass_scales(factors.keys);
  }
  if (factors.values.type().dtype != factors.queries.type().dtype) {
    pass_widening(factors.values);
  }
  return factors;
}

bool is_shallow(Dim depth) {
  return depth.is_number() && depth.number() > 0 && depth.number() <= kDeepestHead;
}

/// Whether Attention takes these types, for a result of `rank` axes.
bool fit_together(const Graph& graph, const Formula& formula, const Factors& factors, size_t rank) {
  const Type& queries = factors.queries.type();
  const Type& keys = factors.keys.type();
  const Type& values = factors.values.type();
  if (!queries.has_rank(rank) || !keys.has_rank(rank) || !values.has_rank(rank) ||
      !is_float(queries.dtype) || queries.dtype == DType::kFloat64 ||
      values.dtype != queries.dtype) {
    return false;
  }
  const Dim length = (*keys.shape)[rank - (factors.has_swapped_keys ? 1 : 2)];
  if (formula.mask != kAbsent) {
    const std::optional<Dims>& mask = graph.type(formula.mask).shape;
    if (!mask || (!mask->empty() && mask->back() != 1 && !may_equal(mask->back(), length))) {
      return false;
    }
  }
  return is_shallow(queries.shape->back()) && is_shallow(values.shape->back()) &&
         may_equal(length, (*values.shape)[rank - 2]);
}

/// The node is not in the graph yet, but its inputs are.
Node make_attention(Builder& builder, const Formula& formula, const Factors& factors, float scale) {
  Node node;
  node.op = "Attention";
  for (const Trail* factor : {&factors.queries, &factors.keys, &factors.values}) {
    const bool has_heads = factor->type().has_rank(4);
    node.inputs.push_back(has_heads
                              ? factor->value()
                              : builder.add("Unsqueeze", {factor->value(), builder.integers({0})}));
  }
  if (factors.has_swapped_keys) {
    node.inputs[kAttentionKeys] =
        builder.add("Transpose", {node.inputs[kAttentionKeys]}, {{"perm", Integers{0, 1, 3, 2}}});
  }
  if (formula.mask != kAbsent) {
    node.inputs.push_back(formula.marks_hidden ? builder.add("Not", {formula.mask}) : formula.mask);
  }
  node.attributes.set("scale", scale);
  node.attributes.set(kAttentionForm, static_cast<int64_t>(formula.form));
  node.attributes.set(kBroadcastsMask, 1);
  if (formula.hidden_score) {
    node.attributes.set(kHiddenScore, static_cast<float>(*formula.hidden_score));
  }
  return node;
}

/// Messages name the product of queries and keys.
Origin origin_of(const Formula& formula, const Factors& factors, const Node& weighing) {
  const Origin& scoring = formula.scores.producer("MatMul")->origin;
  Origin origin{scoring.text};
  factors.queries.add_origins(origin);
  factors.keys.add_origins(origin);
  origin.merge(scoring);
  formula.scores.add_origins(origin);
  origin.merge(weighing.origin);
  return origin;
}

void recognize(Graph& graph, const Node& weighing, NodePredicate is_supported) {
  const Type& type = graph.type(weighing.outputs[0]);
  Formula formula{{graph, weighing.inputs[0]}};
  if (!(type.has_rank(3) || type.has_rank(4)) || weighing.attributes.flag(kTransposeB) ||
      !pass_softmax(graph, formula) || !pass_mask(graph, formula)) {
    return;
  }
  const Factors factors = find_factors(graph, *formula.scores.producer("MatMul"), weighing);
  const double scale = formula.scores.scale() * factors.queries.scale() * factors.keys.scale();
  if (!fit_together(graph, formula, factors, type.shape->size()) ||
      !(std::fabs(scale) <= std::numeric_limits<float>::max())) {
    return;
  }
  Builder builder(graph, origin_of(formula, factors, weighing));
  Node attention = make_attention(builder, formula, factors, static_cast<float>(scale));
  ValueId result = builder.add_node(std::move(attention), 1).front();
  const NodeId id = graph.value(result).producer;
  if (!is_supported(graph.node(id))) {
    graph.remove_if_unused(id);
    return;
  }
  if (type.has_rank(3)) {
    result = builder.add("Squeeze", {result, builder.integers({0})});
  }
  const bool keeps_type = graph.type(result).dtype == type.dtype;
  graph.replace(weighing.outputs[0], keeps_type ? result : builder.cast(result, type.dtype));
}

}  // namespace

void recognize_attention(Graph& graph, NodePredicate is_supported) {
  const size_t old_nodes = graph.node_count();
  for (const NodeId id : graph.schedule()) {
    if (is_plain_product(&graph.node(id))) {
      recognize(graph, graph.node(id), is_supported);
    }
  }
  if (graph.node_count() > old_nodes) {
    simplify(graph);  // The keys' Transposes merge.
  }
}

}  // namespace tiercel
