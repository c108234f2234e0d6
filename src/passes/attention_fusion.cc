// Replaces the formula of attention with one node, where that node can take its operands.
#include <cmath>

#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/builder.h"
#include "ops/matmul.h"
#include "ops/shape_context.h"
#include "passes/attention.h"
#include "passes/attention_formula.h"
#include "passes/mask_reader.h"
#include "passes/views.h"

namespace tiercel {
namespace {

using namespace attention_formula;

/// With deeper heads the two products are most of the work, and are done best on their own.
constexpr int64_t kDeepestHead = 128;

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
  const bool may_weigh =
      (type.has_rank(3) || type.has_rank(4)) && !weighing.attributes.flag(kTransposeB);
  const std::optional<Formula> written =
      may_weigh ? find_formula(graph, weighing.inputs[0]) : std::nullopt;
  if (!written) {
    return;
  }
  const Formula& formula = *written;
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
