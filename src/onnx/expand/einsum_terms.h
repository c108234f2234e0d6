// The steps that an Einsum is made of, on tensors of known rank whose axes have labels.
#pragma once

#include "onnx/expand/einsum_equation.h"
#include "ops/builder.h"

namespace tiercel {

struct Term {
  ValueId value;
  Labels labels;
  /// Whether it comes from constants alone, so that it can be packed once.
  bool is_constant = false;
};

/// Throws if it is unknown, as it is in a subgraph after a step whose shape rule has failed.
const Dims& shape_of(const Builder& builder, const Term& term);

/// Those of `labels` that are among `others`, or that are not, in their order.
Labels among(const Labels& labels, const Labels& others);
Labels without(const Labels& labels, const Labels& others);

/// Leaves one axis for each label that repeats.
Term take_diagonals(Builder& builder, Term term);

// No label may repeat within a term in the following.

/// Sums over the axes whose labels are not `kept`.
Term sum_others(Builder& builder, const Term& term, const Labels& kept);

/// Puts the axes in the order that they have in `order`.
Term arrange(Builder& builder, const Term& term, const Labels& order);

/// Multiplies with broadcasting, and sums over the shared labels that are not `kept`.
Term contract(Builder& builder, const Term& left, const Term& right, const Labels& kept);

}  // namespace tiercel
