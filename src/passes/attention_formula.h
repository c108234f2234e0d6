// Reads attention that is written as its formula, by walking back from the second matrix product.
#pragma once

#include <optional>
#include <vector>

#include "ops/attention.h"
#include "passes/trail.h"

namespace tiercel::attention_formula {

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

/// The operands of the two products.
struct Factors {
  Trail queries;
  Trail keys;
  Trail values;
  /// Whether the keys have their positions as the last axis.
  bool has_swapped_keys;
};

/// Whether it is a MatMul that does nothing on the side. Takes null too.
bool is_plain_product(const Node* node);

/// Empty unless `weights` is a softmax of such a product, perhaps scaled and masked.
std::optional<Formula> find_formula(const Graph& graph, ValueId weights);

/// `scoring` multiplies queries and keys, and `weighing` the weights and the values.
Factors find_factors(const Graph& graph, const Node& scoring, const Node& weighing);

}  // namespace tiercel::attention_formula
