// Makes Attention read [batch, positions, heads * depth] from one wide matrix, and write the same.
#include <cmath>

#include "ops/attention.h"
#include "ops/builder.h"
#include "ops/matmul.h"
#include "passes/attention.h"
#include "passes/products.h"
#include "passes/trail.h"
#include "passes/views.h"

namespace tiercel {
namespace {

constexpr size_t kFactors = 3;

/// Whether `whole` is known to be `part`, perhaps broadcast with other sizes.
bool is_broadcast_of(Dim whole, Dim part) {
  if (whole.is_number() || part.is_number()) {
    return whole == part;
  }
  const Expression& expression = *part.expression();
  const bool copies_zero =
      expression.kind == Expression::Kind::kUnlessZero && expression.right == whole;
  return broadcast(whole, copies_zero ? expression.left : part) == whole;
}

/// The Transpose that moves the heads of a result back, perhaps after a Cast. Null if there is
/// none.
const Node* find_joining_transpose(const Graph& graph, ValueId result) {
  const Type& type = graph.type(result);
  if (!type.has_rank(4) || !type.shape->back().is_number() || type.shape->back() == 0) {
    return nullptr;
  }
  const Node* cast = sole_reader(graph, result, "Cast");
  const bool is_cast = cast != nullptr && Trail(graph, cast->outputs[0]).pass_float_cast();
  const Node* transpose = sole_reader(graph, is_cast ? cast->outputs[0] : result, "Transpose");
  const bool joins =
      transpose != nullptr && Trail(graph, transpose->outputs[0]).pass_transpose(heads_to_front());
  return joins ? transpose : nullptr;
}

/// The last size that a Reshape's result has in every run that succeeds, or 0 if that is unknown.
int64_t find_forced_width(const Graph& graph, const Node& reshape) {
  ValueId joined = reshape.outputs[0];
  if (!graph.type(joined).has_rank(3)) {
    return 0;
  }
  Dim width = graph.type(joined).shape->back();
  if (const Node* cast = sole_reader(graph, joined, "Cast")) {
    joined = cast->outputs[0];
  }
  const Node* product = sole_reader(graph, joined, "MatMul");
  if (!width.is_number() && product != nullptr && product->inputs[0] == joined &&
      graph.type(product->inputs[1]).has_rank(2)) {
    width = (*graph.type(product->inputs[1]).shape)[product->attributes.flag(kTransposeB) ? 1 : 0];
  }
  return width.is_number() ? width.number() : 0;
}

/// With more heads than this, the nodes that read an Attention fail. 0 if there is no such bound.
int64_t find_most_heads(const Graph& graph, const Node& attention) {
  const Node* transpose = find_joining_transpose(graph, attention.outputs[0]);
  const Node* join =
      transpose != nullptr ? sole_reader(graph, transpose->outputs[0], "Reshape") : nullptr;
  const int64_t width = join != nullptr ? find_forced_width(graph, *join) : 0;
  if (width == 0) {
    return 0;
  }
  const Dims& apart = *graph.type(attention.outputs[0]).shape;
  const Dims& joined = *graph.type(join->outputs[0]).shape;
  const bool adds_no_rows =
      is_broadcast_of(apart[0], joined[0]) && is_broadcast_of(apart[2], joined[1]);
  return adds_no_rows ? width / apart[3].number() : 0;
}

/// The heads of [batch, positions, heads, depth], or 0 if they and the depth are not known.
///
/// Exporters reshape to [batch, positions, -1, depth] with the sizes of one of the model's inputs,
/// while the tensor has those broadcast with the other inputs' sizes. A run in which the two differ
/// has more heads, so they are taken to agree only if it fails for having more than `most_heads`.
int64_t count_heads(Trail trail, int64_t most_heads) {
  const Dims& shape = *trail.type().shape;
  if (!shape[3].is_number() || shape[3] == 0) {
    return 0;
  }
  if (shape[2].is_number()) {
    return shape[2].number();
  }
  if (!trail.pass_view() || !trail.type().has_rank(3)) {
    return 0;
  }
  const Dims& joined = *trail.type().shape;
  if (!joined[2].is_number() || joined[2].number() % shape[3].number() != 0) {
    return 0;
  }
  const int64_t heads = joined[2].number() / shape[3].number();
  const bool keeps_rows = joined[0] == shape[0] && joined[1] == shape[1];
  const bool must_keep_rows = heads == most_heads && is_broadcast_of(joined[0], shape[0]) &&
                              is_broadcast_of(joined[1], shape[1]);
  return keeps_rows || must_keep_rows ? heads : 0;
}

/// Makes the node read an input from before the Transpose that moves its heads to the front.
void read_before_transpose(Graph& graph, Node& node, size_t input, int64_t most_heads) {
  Trail trail(graph, node.inputs[input]);
  const int64_t heads = trail.pass_transpose(heads_to_front()) ? count_heads(trail, most_heads) : 0;
  // Keys and values have one attribute for their heads.
  const bool is_bound =
      input != kAttentionQueries && (graph.type(node.inputs[kAttentionKeys]).has_rank(3) ||
                                     graph.type(node.inputs[kAttentionValues]).has_rank(3));
  if (heads == 0 || (is_bound && node.attributes.get<int64_t>("kv_num_heads") != heads)) {
    return;
  }
  Origin origin{node.origin.text};
  trail.add_origins(origin);
  Builder builder(graph, origin);
  const int64_t width = checked_multiply(heads, trail.type().shape->back().number());
  node.inputs[input] = builder.add("Reshape", {trail.value(), builder.integers({0, 0, width})});
  node.attributes.set(head_count_name(input), heads);
}

/// Replaces `old` with `node`, which takes in the Transpose of the result.
void replace_attention(Graph& graph, const Node& old, Node node) {
  const Type& type = graph.type(old.outputs[0]);
  const Node* transpose = find_joining_transpose(graph, old.outputs[0]);
  Origin origin = old.origin;
  if (transpose != nullptr) {
    origin.merge(transpose->origin);
  }
  Builder builder(graph, origin);
  node.attributes.set(kJoinsHeads, transpose != nullptr || type.has_rank(3) ? 1 : 0);
  ValueId result = builder.add_node(std::move(node), 1).front();
  if (transpose == nullptr) {
    graph.replace(old.outputs[0], result);
    return;
  }
  result =
      builder.add("Reshape", {result, builder.integers({0, 0, -1, type.shape->back().number()})});
  const DType dtype = graph.type(transpose->outputs[0]).dtype;
  graph.replace(transpose->outputs[0], dtype == type.dtype ? result : builder.cast(result, dtype));
}

/// The way from an input of three axes back to the matrix whose rows it has.
struct Source {
  size_t input;
  Trail trail;
};

std::vector<Source> find_sources(const Graph& graph, const Node& node) {
  std::vector<Source> sources;
  for (size_t input = 0; input < kFactors; ++input) {
    const Type& type = graph.type(node.inputs[input]);
    if (!type.has_rank(3) || !has_plain_shape(type) || !type.shape->back().is_number()) {
      continue;
    }
    Trail trail(graph, node.inputs[input]);
    while (trail.pass_view() || (input != kAttentionValues && trail.pass_scale())) {
    }
    const std::optional<Dims>& shape = trail.type().shape;
    const bool is_modest = std::fabs(std::log2(std::fabs(trail.scale()))) < 16;
    if (shape && !shape->empty() && shape->back() == type.shape->back() && is_modest) {
      sources.push_back({input, trail});
    }
  }
  return sources;
}

/// Makes the node read an input as the columns of `matrix` from `first` on.
void read_columns(Builder& builder, Node& node, const Source& source, ValueId matrix,
                  int64_t first) {
  const Graph& graph = builder.graph();
  const Dims& shape = *graph.type(node.inputs[source.input]).shape;
  const int64_t width = shape[2].number();
  if (source.trail.scale() != 1) {
    const int64_t depth = width / node.attributes.get<int64_t>(head_count_name(source.input));
    const double scale = attention_scale<double>(node.attributes, depth) * source.trail.scale();
    node.attributes.set("scale", static_cast<float>(scale));
  }
  node.inputs[source.input] =
      reshape_to(builder, matrix, {shape[0], shape[1], graph.type(matrix).shape->back()});
  node.attributes.set(kAttentionColumns[source.input], Integers{first, width});
}

/// Where the columns of one product are split.
void read_before_split(Graph& graph, Node& node, const Source& source) {
  const std::optional<Columns> part = find_columns(graph, source.trail.value());
  if (part && part->step == 1) {
    Builder builder(graph, graph.node(graph.value(source.trail.value()).producer).origin);
    read_columns(builder, node, source, part->whole, part->first);
  }
}

/// Merges the products that only the node reads.
void merge_own_projections(Graph& graph, const Node& node) {
  std::vector<ValueId> products;
  for (const Source& source : find_sources(graph, node)) {
    if (source.trail.is_exclusive() && source.trail.producer("MatMul") != nullptr) {
      products.push_back(source.trail.value());
    }
  }
  merge_products(graph, products);
}

/// Gives the node that replaces `id`.
NodeId drop_transposes(Graph& graph, NodeId id) {
  Node node = graph.node(id);
  const int64_t most_heads = find_most_heads(graph, node);
  for (size_t input = 0; input < kFactors; ++input) {
    read_before_transpose(graph, node, input, most_heads);
  }
  const auto replacement = static_cast<NodeId>(graph.node_count());
  replace_attention(graph, graph.node(id), std::move(node));
  return replacement;
}

/// Where the heads are joined to the sizes of the queries, and `read_columns` has made the run
/// check that those are the sizes of the layer's input, gives the result the latter's expressions.
/// A residual is then seen to have the same shape.
void restore_rows(Graph& graph, const Node& attention) {
  const Type& result = graph.type(attention.outputs[0]);
  const Node* split = sole_reader(graph, attention.outputs[0], "Reshape");
  const Node* join = split != nullptr ? sole_reader(graph, split->outputs[0], "Reshape") : nullptr;
  Trail matrix(graph, attention.inputs[kAttentionQueries]);
  if (join == nullptr || !attention.attributes.has(kAttentionColumns[kAttentionQueries]) ||
      !result.has_rank(3) || !matrix.pass_view() || !matrix.type().has_rank(3)) {
    return;
  }
  const Dims& queries = *graph.type(attention.inputs[kAttentionQueries]).shape;
  const Dims rows{(*matrix.type().shape)[0], (*matrix.type().shape)[1], result.shape->back()};
  const std::optional<Dims>& target = graph.type(join->inputs[1]).contents;
  // Keys or a mask may give the result more rows than the queries have, which a -1 would take in.
  const bool keeps_width = *result.shape == Dims{queries[0], queries[1], rows[2]} ||
                           rows[2] == find_forced_width(graph, *join);
  const bool fits = keeps_width && (target == Dims{queries[0], queries[1], -1} ||
                                    target == Dims{queries[0], queries[1], rows[2]});
  if (fits && is_broadcast_of(rows[0], queries[0]) && is_broadcast_of(rows[1], queries[1]) &&
      !any_late(rows) && std::ranges::all_of(rows, &Dim::is_non_negative)) {
    Builder builder(graph, join->origin);
    graph.replace(join->outputs[0], reshape_to(builder, attention.outputs[0], rows));
  }
}

void read_from_wide_matrices(Graph& graph, const Node& old) {
  if (old.op != "Attention") {
    return;  // In a subgraph, a node whose sizes do not fit has become one that fails.
  }
  merge_own_projections(graph, old);
  Node node = old;
  for (const Source& source : find_sources(graph, old)) {
    read_before_split(graph, node, source);
  }
  if (node.inputs == old.inputs) {
    return;
  }
  const ValueId result = Builder(graph, old.origin).add_node(std::move(node), 1).front();
  graph.replace(old.outputs[0], result);
  restore_rows(graph, graph.node(graph.value(result).producer));
}

}  // namespace

void read_heads_in_place(Graph& graph, NodePredicate is_chosen) {
  for (const NodeId id : graph.schedule()) {
    const Node& node = graph.node(id);
    if (node.op == "Attention" && node.outputs.size() == 1 && graph.type(node.outputs[0]).shape &&
        node.input(kAttentionPastKeys) == kAbsent && is_chosen(node)) {
      read_from_wide_matrices(graph, graph.node(drop_transposes(graph, id)));
    }
  }
}

}  // namespace tiercel
