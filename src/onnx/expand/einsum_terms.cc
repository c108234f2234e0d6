#include "onnx/expand/einsum_terms.h"

#include "onnx/expand/axis_runs.h"
#include "ops/matmul.h"
#include "ops/shape_context.h"

namespace tiercel {
namespace {

/// The first axis from `first` on that has the label, or the rank if none does.
int64_t axis_of(const Labels& labels, int64_t label, int64_t first = 0) {
  return std::find(labels.begin() + first, labels.end(), label) - labels.begin();
}

Integers axes_of(const Labels& labels, const Labels& chosen) {
  Integers axes;
  for (const int64_t label : chosen) {
    axes.push_back(axis_of(labels, label));
  }
  return axes;
}

Labels joined(std::initializer_list<Labels> parts) {
  Labels labels;
  for (const Labels& part : parts) {
    labels.append(part);
  }
  return labels;
}

Term transposed(Builder& builder, Term term, const Integers& order) {
  if (!std::is_sorted(order.begin(), order.end())) {
    term.value = builder.add("Transpose", {term.value}, {{"perm", order}});
    const Labels before = term.labels;
    std::transform(order.begin(), order.end(), term.labels.begin(),
                   [&](int64_t axis) { return before[axis]; });
  }
  return term;
}

/// With the two axes last and merged, the diagonal is each element whose index n + 1 divides.
Term take_diagonal(Builder& builder, Term term, int64_t first, int64_t second) {
  const int64_t others = std::ssize(term.labels) - 2;
  const Labels pair{first, second};
  term = transposed(builder, term,
                    to_shape(joined({without(all_axes(term.labels.size()), pair), pair})));
  const ValueId length = sizes_of_axes(builder, term.value, {others, others + 1});
  const ValueId merged = reshape_to(
      builder, term.value,
      {sizes_of_axes(builder, term.value, {0, others}), builder.add("Mul", {length, length})});
  const ValueId one = builder.scalar(1, DType::kInt64);
  const ValueId counted = builder.add("Range", {builder.scalar(0, DType::kInt64), length, one});
  const ValueId indices = builder.add("Mul", {counted, builder.add("Add", {length, one})});
  term.value = builder.add("Gather", {merged, indices}, {{"axis", others}});
  term.labels.pop_back();
  return term;
}

/// The term with an axis for each of `labels`.
ValueId aligned(Builder& builder, const Term& term, const Labels& labels) {
  const ValueId value = arrange(builder, term, labels).value;
  const Integers missing = axes_of(labels, without(labels, term.labels));
  return missing.empty() ? value : builder.add("Unsqueeze", {value, builder.integers(missing)});
}

/// A matrix product does not broadcast its depth, so a summed axis that may be 1 is expanded first.
Term widened_to_match(Builder& builder, Term term, const Term& other, const Labels& summed) {
  const Dims& own = shape_of(builder, term);
  const Dims& theirs = shape_of(builder, other);
  std::vector<ValueId> sizes;
  bool may_grow = false;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    const int64_t match = axis_of(other.labels, term.labels[axis]);
    const bool grows = contains(summed, term.labels[axis]) && may_equal(own[axis], 1) &&
                       theirs[match] != 1 && theirs[match] != own[axis];
    sizes.push_back(grows ? sizes_of_axes(builder, other.value, {match, match + 1})
                          : builder.integers({1}));
    may_grow = may_grow || grows;
  }
  if (may_grow) {
    term.value = builder.add("Expand", {term.value, join_lists(builder, sizes)});
  }
  return term;
}

/// A term as a batch of matrices.
struct Matrices {
  Matrices(Builder& builder, const Term& term, const Labels& batch, const Labels& rows,
           const Labels& columns)
      : arranged(arrange(builder, term, joined({batch, rows, columns})).value),
        row_axes{std::ssize(batch), std::ssize(batch) + std::ssize(rows)},
        column_axes{row_axes.end, row_axes.end + std::ssize(columns)},
        value(reshape_to(builder, arranged,
                         {sizes_of_axes(builder, arranged, {0, row_axes.begin}),
                          size_of_run(builder, arranged, row_axes),
                          size_of_run(builder, arranged, column_axes)})) {}

  ValueId arranged;
  Range row_axes;
  Range column_axes;
  ValueId value;
};

Term multiply_as_matrices(Builder& builder, const Term& left, const Term& right,
                          const Labels& summed) {
  const Labels batch = without(among(left.labels, right.labels), summed);
  const Labels rows = without(left.labels, right.labels);
  const Labels columns = without(right.labels, left.labels);
  // The product reads its right-hand matrix either way round, which often saves a copy.
  const bool transposes = contains(summed, right.labels.back());
  const Matrices a(builder, widened_to_match(builder, left, right, summed), batch, rows, summed);
  const Matrices b(builder, widened_to_match(builder, right, left, summed), batch,
                   transposes ? columns : summed, transposes ? summed : columns);
  Attributes attributes;
  if (transposes) {
    attributes.set(kTransposeB, 1);
  }
  const ValueId product = builder.add("MatMul", {a.value, b.value}, attributes);
  const ValueId value =
      reshape_to(builder, product,
                 {sizes_of_axes(builder, product, {0, std::ssize(batch)}),
                  sizes_of_axes(builder, a.arranged, a.row_axes),
                  sizes_of_axes(builder, b.arranged, transposes ? b.row_axes : b.column_axes)});
  return {value, joined({batch, rows, columns}), left.is_constant && right.is_constant};
}

}  // namespace

const Dims& shape_of(const Builder& builder, const Term& term) {
  const std::optional<Dims>& shape = builder.graph().type(term.value).shape;
  require(shape.has_value(), "a partial result has too many axes or elements");
  return *shape;
}

Labels among(const Labels& labels, const Labels& others) {
  return without(labels, without(labels, others));
}

Labels without(const Labels& labels, const Labels& others) {
  Labels rest;
  std::copy_if(labels.begin(), labels.end(), std::back_inserter(rest),
               [&](int64_t label) { return !contains(others, label); });
  return rest;
}

Term take_diagonals(Builder& builder, Term term) {
  for (int64_t axis = 0; axis < std::ssize(term.labels);) {
    const int64_t again = axis_of(term.labels, term.labels[axis], axis + 1);
    if (again == std::ssize(term.labels)) {
      ++axis;
      continue;
    }
    const Dims& shape = shape_of(builder, term);
    require(may_equal(shape[axis], shape[again]),
            "expected the axes named '{}' of one input to have one size, found {} and {}",
            static_cast<char>(term.labels[axis]), shape[axis], shape[again]);
    term = take_diagonal(builder, term, axis, again);
  }
  return term;
}

Term sum_others(Builder& builder, const Term& term, const Labels& kept) {
  const Integers axes = axes_of(term.labels, without(term.labels, kept));
  if (axes.empty()) {
    return term;
  }
  return {builder.add("ReduceSum", {term.value, builder.integers(axes)}, {{"keepdims", 0}}),
          among(term.labels, kept), term.is_constant};
}

Term arrange(Builder& builder, const Term& term, const Labels& order) {
  return transposed(builder, term, axes_of(term.labels, among(order, term.labels)));
}

Term contract(Builder& builder, const Term& left, const Term& right, const Labels& kept) {
  const Labels shared = among(left.labels, right.labels);
  const Labels summed = without(shared, kept);
  const bool is_dot = shared.size() == left.labels.size() && shared.size() == right.labels.size();
  if (!summed.empty() && !is_dot) {
    return multiply_as_matrices(builder, left, right, summed);
  }
  const Labels all = joined({left.labels, without(right.labels, shared)});
  const Labels labels = joined({among(kept, all), summed});
  const ValueId product =
      builder.add("Mul", {aligned(builder, left, labels), aligned(builder, right, labels)});
  return sum_others(builder, {product, labels, left.is_constant && right.is_constant}, kept);
}

}  // namespace tiercel
