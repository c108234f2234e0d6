// Finds attention that is written as its formula, by walking back from each matrix product.
#include <cmath>

#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/builder.h"
#include "ops/matmul.h"
#include "ops/shape_context.h"
#include "passes/attention.h"
#include "passes/mask_reader.h"
#include "passes/trail.h"
#include "passes/views.h"

namespace tiercel {
namespace {

/// With deeper heads the two products are most of the work, and are done best on their own.
constexpr int64_t kDeepestHead = 128;

struct Formula {
  /// From the weights of the values back to the product of queries and keys.
  Trail scores;
  AttentionForm form = AttentionForm::kFormula;
  /// What is added to the scores, after the choice.
  std::vector<ValueId> biases = {};
  /// A mask of bool, and what it puts in place of a score.
  ValueId choice = kAbsent;
  double hidden_score = 0;
  bool marks_hidden = false;
  /// Scores of three axes may be masked as [batch, heads, queries, keys].
  std::optional<Dims> masked_shape = {};
};

constexpr size_t kMaxBiases = 2;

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

/// Passes a view between three axes and the same with the first as two, in either direction.
bool pass_regrouping(Formula& formula) {
  const bool is_merged = formula.scores.type().has_rank(3);
  Trail trail = formula.scores;
  if (!trail.pass_view() || !trail.type().has_rank(is_merged ? 4 : 3) ||
      !has_plain_shape(trail.type()) || !formula.scores.type().has_rank(is_merged ? 3 : 4)) {
    return false;
  }
  const Dims& merged = *(is_merged ? formula.scores : trail).type().shape;
  const Dims& apart = *(is_merged ? trail : formula.scores).type().shape;
  if (merged != Dims{apart[0] * apart[1], apart[2], apart[3]} ||
      formula.masked_shape.value_or(apart) != apart) {
    return false;
  }
  formula.masked_shape = apart;
  formula.scores = trail;
  return true;
}

/// Goes from before all masks to the product.
bool finish_scores(Formula& formula) {
  const bool has_rank =
      !formula.masked_shape || (formula.scores.type().has_rank(4) && pass_regrouping(formula));
  return has_rank && reach_product(formula.scores);
}

bool pass_choice(const Graph& graph, Formula& formula) {
  const Node* choice = formula.scores.producer("Where");
  for (size_t side = 0; choice != nullptr && side < 2; ++side) {
    const std::optional<double> hidden_score = scalar_constant(graph, choice->inputs[2 - side]);
    Formula chosen = formula;
    chosen.scores.step(1 + side);
    if (hidden_score && finish_scores(chosen)) {
      formula = chosen;
      formula.choice = choice->inputs[0];
      formula.hidden_score = *hidden_score;
      formula.marks_hidden = side == 1;
      return true;
    }
  }
  return false;
}

/// Goes from the input of the Softmax to the product, past any masks.
bool pass_masks(const Graph& graph, Formula& formula) {
  pass_widening(formula.scores);
  if (formula.masked_shape) {
    // Each mask may have its own pair of views.
    if (Formula again = formula;
        again.scores.type().has_rank(4) && pass_regrouping(again) && pass_regrouping(again)) {
      formula = again;
    }
  } else if (formula.biases.empty() && formula.scores.type().has_rank(3)) {
    pass_regrouping(formula);
  }
  const Node* sum = formula.scores.producer("Add");
  for (size_t side = 0; sum != nullptr && side < 2 && formula.biases.size() < kMaxBiases; ++side) {
    Formula biased = formula;
    biased.scores.step(side);
    biased.biases.push_back(sum->inputs[1 - side]);
    if (pass_masks(graph, biased)) {
      formula = biased;
      return true;
    }
  }
  return pass_choice(graph, formula) || finish_scores(formula);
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
  const auto fits = [&](ValueId id) {
    const std::optional<Dims>& mask = graph.type(id).shape;
    return mask && (mask->empty() || mask->back() == 1 || may_equal(mask->back(), length));
  };
  if (!std::ranges::all_of(formula.biases, fits) ||
      (formula.choice != kAbsent && !fits(formula.choice)) ||
      (formula.biases.size() > 1 &&
       graph.type(formula.biases[0]).dtype != graph.type(formula.biases[1]).dtype)) {
    return false;
  }
  return is_shallow(queries.shape->back()) && is_shallow(values.shape->back()) &&
         may_equal(length, (*values.shape)[rank - 2]);
}

/// The batch and the heads as which the first of three axes is to be seen, if any.
std::optional<Dims> find_grid(const Graph& graph, const Formula& formula, const Factors& factors) {
  const Type& queries = factors.queries.type();
  const auto has_all_heads = [&](const Trail& factor) {
    return has_plain_shape(factor.type()) && (*factor.type().shape)[0] == (*queries.shape)[0];
  };
  if (!queries.has_rank(3) || !has_all_heads(factors.queries) || !has_all_heads(factors.keys) ||
      !has_all_heads(factors.values)) {
    return std::nullopt;
  }
  if (formula.masked_shape) {
    return Dims::from(formula.masked_shape->slice(0, 2));
  }
  const auto can_follow = [&](ValueId mask) {
    const Type& type = graph.type(mask);
    return has_plain_shape(type) && (type.shape->size() < 3 || (*type.shape)[0] == 1 ||
                                     (*type.shape)[0] == (*queries.shape)[0]);
  };
  const bool can_split = std::ranges::all_of(formula.biases, can_follow) &&
                         (formula.choice == kAbsent || can_follow(formula.choice));
  return can_split ? find_batch_and_heads(graph, factors.queries.value()) : std::nullopt;
}

ValueId split_first_axis(Builder& builder, ValueId value, const Dims& grid) {
  const Dims& shape = *builder.graph().type(value).shape;
  return reshape_to(builder, value, {grid[0], grid[1], shape[1], shape[2]});
}

/// A formula that is to be replaced.
struct Found {
  Formula formula;
  Factors factors;
  std::optional<Dims> grid;
};

/// Attention has one mask, so a choice that comes with biases must be causal.
void set_mask(Builder& builder, const Found& found, Node& node) {
  const Formula& formula = found.formula;
  const auto in_grid = [&](ValueId mask) {
    const Type& type = builder.graph().type(mask);
    const bool is_merged =
        found.grid && !formula.masked_shape && type.has_rank(3) && (*type.shape)[0] != 1;
    return is_merged ? split_first_axis(builder, mask, *found.grid) : mask;
  };
  if (formula.choice != kAbsent) {
    node.attributes.set(formula.biases.empty() ? kHiddenScore : kFutureScore,
                        static_cast<float>(formula.hidden_score));
  }
  if (formula.biases.size() > 1) {
    node.inputs.push_back(
        builder.add("Add", {in_grid(formula.biases[1]), in_grid(formula.biases[0])}));
  } else if (!formula.biases.empty()) {
    node.inputs.push_back(in_grid(formula.biases[0]));
  } else if (formula.choice != kAbsent) {
    const ValueId choice = in_grid(formula.choice);
    node.inputs.push_back(formula.marks_hidden ? builder.add("Not", {choice}) : choice);
  }
}

/// The node is not in the graph yet, but its inputs are.
Node make_attention(Builder& builder, const Found& found, float scale) {
  const Factors& factors = found.factors;
  Node node;
  node.op = "Attention";
  for (const Trail* factor : {&factors.queries, &factors.keys, &factors.values}) {
    ValueId heads = factor->value();
    if (factor->type().has_rank(3)) {
      heads = found.grid ? split_first_axis(builder, heads, *found.grid)
                         : builder.add("Unsqueeze", {heads, builder.integers({0})});
    }
    node.inputs.push_back(heads);
  }
  if (factors.has_swapped_keys) {
    node.inputs[kAttentionKeys] =
        builder.add("Transpose", {node.inputs[kAttentionKeys]}, {{"perm", Integers{0, 1, 3, 2}}});
  }
  node.attributes.set("scale", scale);
  node.attributes.set(kAttentionForm, static_cast<int64_t>(found.formula.form));
  node.attributes.set(kBroadcastsMask, 1);
  set_mask(builder, found, node);
  return node;
}

/// Whether the choice hides just the keys in each query's future, and adds nothing to the shape.
bool is_causal_choice(const Graph& graph, const Formula& formula, MaskReader& masks) {
  const MaskParts parts = masks.read(formula.choice);
  const Dims scores = formula.masked_shape.value_or(*formula.scores.type().shape);
  const Dims& own = *graph.type(formula.choice).shape;
  const auto is_flag = [&](ValueId id, bool wanted) {
    const std::optional<double> flag = scalar_constant(graph, id);
    return flag && (*flag != 0) == wanted;
  };
  return parts.triangle && is_flag(parts.seen, !formula.marks_hidden) &&
         is_flag(parts.future, formula.marks_hidden) &&
         fits_scores(*parts.triangle, scores[scores.size() - 2], scores.back()) &&
         own.size() <= scores.size() &&
         std::ranges::equal(broadcast_shapes(scores, own).slice(0, scores.size() - 1),
                            scores.slice(0, scores.size() - 1));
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

void recognize(Graph& graph, const Node& weighing, NodePredicate is_supported, MaskReader& masks) {
  const Type& type = graph.type(weighing.outputs[0]);
  Formula formula{{graph, weighing.inputs[0]}};
  if (!(type.has_rank(3) || type.has_rank(4)) || weighing.attributes.flag(kTransposeB) ||
      !pass_softmax(graph, formula) || !pass_masks(graph, formula)) {
    return;
  }
  const Factors factors = find_factors(graph, *formula.scores.producer("MatMul"), weighing);
  const double scale = formula.scores.scale() * factors.queries.scale() * factors.keys.scale();
  if (!fit_together(graph, formula, factors, type.shape->size()) ||
      !(std::fabs(scale) <= std::numeric_limits<float>::max())) {
    return;
  }
  const Found found{formula, factors, find_grid(graph, formula, factors)};
  const bool has_two_kinds = formula.choice != kAbsent && !formula.biases.empty();
  if ((formula.masked_shape && !found.grid) ||
      (has_two_kinds && !is_causal_choice(graph, formula, masks))) {
    return;
  }
  Builder builder(graph, origin_of(formula, factors, weighing));
  Node attention = make_attention(builder, found, static_cast<float>(scale));
  ValueId result = builder.add_node(std::move(attention), 1).front();
  const NodeId id = graph.value(result).producer;
  if (!is_supported(graph.node(id))) {
    graph.remove_if_unused(id);
    return;
  }
  if (found.grid) {
    const Dims& apart = *graph.type(result).shape;
    result = reshape_to(builder, result, {apart[0] * apart[1], apart[2], apart[3]});
  } else if (type.has_rank(3)) {
    result = builder.add("Squeeze", {result, builder.integers({0})});
  }
  const bool keeps_type = graph.type(result).dtype == type.dtype;
  graph.replace(weighing.outputs[0], keeps_type ? result : builder.cast(result, type.dtype));
}

}  // namespace

void recognize_attention(Graph& graph, NodePredicate is_supported) {
  const size_t old_nodes = graph.node_count();
  MaskReader masks(graph, true);
  for (const NodeId id : graph.schedule()) {
    if (is_plain_product(&graph.node(id))) {
      recognize(graph, graph.node(id), is_supported, masks);
    }
  }
  if (graph.node_count() > old_nodes) {
    graph.remove_unused();
    simplify(graph);  // The keys' Transposes merge.
  }
}

}  // namespace tiercel
