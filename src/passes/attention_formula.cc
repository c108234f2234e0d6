#include "passes/attention_formula.h"

#include "ops/activation.h"
#include "ops/matmul.h"
#include "passes/views.h"

namespace tiercel::attention_formula {
namespace {

constexpr size_t kMaxBiases = 2;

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

}  // namespace

bool is_plain_product(const Node* node) {
  return node != nullptr && node->op == "MatMul" && node->inputs.size() == 2 &&
         !node->attributes.has(kFusedActivation) && !node->attributes.has(kNarrowWeights);
}

std::optional<Formula> find_formula(const Graph& graph, ValueId weights) {
  Formula formula{{graph, weights}};
  const bool is_found = pass_softmax(graph, formula) && pass_masks(graph, formula);
  return is_found ? std::optional(formula) : std::nullopt;
}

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

}  // namespace tiercel::attention_formula
