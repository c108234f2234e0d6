// What rewrites need to know of views, Slices and Splits, whose sizes may be expressions.
#pragma once

#include <optional>
#include <string_view>

#include "ops/builder.h"

namespace tiercel {

/// The elements of a short integer tensor, if they are constant or follow from sizes.
std::optional<Dims> known_integers(const Graph& graph, ValueId id);

/// The same for a tensor of one element.
std::optional<Dim> known_scalar(const Graph& graph, ValueId id);

/// Empty unless `divisor` is known to be a factor of `size`.
std::optional<Dim> exact_quotient(Dim size, Dim divisor);

/// Whether two products of sizes are known to be equal, whatever the order of their factors.
inline bool are_equal_products(Dim a, Dim b) { return a == b || exact_quotient(a, b) == Dim(1); }

/// Whether a rewrite can state the type's shape: it follows from the sizes of the graph's inputs.
bool has_plain_shape(const Type& type);

/// `value` with a plain shape. It is the value before some views, if that has the shape already.
ValueId reshape_to(Builder& builder, ValueId value, const Dims& shape);

/// The value whose memory `value` is: itself, unless views lie between them. Of a very long run of
/// views it passes only the last, so what it gives may be a view too.
ValueId before_views(const Graph& graph, ValueId value);

/// The only reader of a value. Null if there are more, or if it is an output of the graph.
const Node* sole_reader(const Graph& graph, ValueId id);
/// Null too unless the reader has the operator `op`.
const Node* sole_reader(const Graph& graph, ValueId id, std::string_view op);

/// A part of `whole` along one axis. Its own shape says how long it is.
struct Cut {
  ValueId whole;
  size_t axis;
  Dim first;
  int64_t step = 1;
};

/// Empty unless the value is one of the first 256 parts of a Split, or a Slice that goes forward
/// along one axis.
std::optional<Cut> find_cut(const Graph& graph, ValueId part);

/// The same along the last axis, where the start and both lengths are numbers.
struct Columns {
  ValueId whole;
  int64_t first;
  int64_t count;
  int64_t step = 1;

  bool operator==(const Columns&) const = default;
};

std::optional<Columns> find_columns(const Graph& graph, ValueId part);

/// Drops each run of views that ends with the shape with which it began.
void drop_idle_views(Graph& graph);

}  // namespace tiercel
