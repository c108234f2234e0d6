// Exporters take heads apart in many ways: with the positions first, with the heads in the batch,
// or with queries, keys and values as one more axis. Where the elements end up is all that counts.
#include <map>

#include "ops/attention.h"
#include "ops/op_def.h"
#include "passes/attention.h"
#include "passes/strided_view.h"
#include "passes/trail.h"
#include "passes/views.h"

namespace tiercel {
namespace {

constexpr int kMaxViews = 4;

ValueId swap_first_axes(Builder& builder, ValueId matrices) {
  return builder.add("Transpose", {matrices}, {{"perm", Integers{1, 0, 2}}});
}

ValueId swap_heads_and_positions(Builder& builder, ValueId heads) {
  return builder.add("Transpose", {heads}, {{"perm", to_shape(heads_to_front())}});
}

/// The view's root as [batch, positions, columns], if the heads are a run of its columns. `swapped`
/// has the roots that were made so by a Transpose.
ValueId find_matrices(Builder& builder, const StridedView& view, const Dims& heads,
                      std::map<ValueId, ValueId>& swapped) {
  const Dims& root = *builder.graph().type(view.root).shape;
  const auto [batch, positions, depth] = std::tuple(heads[0], heads[2], heads[3]);
  const Dim width = root.empty() ? 1 : root.back();
  if (!all_numbers({width, view.offset}) ||
      (view.offset + heads[1] * depth).number() > width.number() ||
      !are_equal_products(product(root), batch * positions * width)) {
    return kAbsent;
  }
  if (view.has_strides(heads, {positions * width, depth, width, 1})) {
    return reshape_to(builder, view.root, {batch, positions, width});
  }
  if (!view.has_strides(heads, {width, depth, batch * width, 1})) {
    return kAbsent;
  }
  const auto found = swapped.find(view.root);
  if (found != swapped.end() &&
      builder.graph().type(found->second).shape == Dims{batch, positions, width}) {
    return found->second;
  }
  return swapped[view.root] =
             swap_first_axes(builder, reshape_to(builder, view.root, {positions, batch, width}));
}

void straighten_inputs(Graph& graph, NodeId id) {
  std::map<ValueId, ValueId> swapped;
  for (const size_t input : {kAttentionQueries, kAttentionKeys, kAttentionValues}) {
    const ValueId old = graph.node(id).inputs[input];
    if (!graph.type(old).has_rank(4) || Trail(graph, old).pass_transpose(heads_to_front())) {
      continue;
    }
    const Dims& heads = *graph.type(old).shape;
    const std::optional<StridedView> view = StridedView::of(graph, old);
    if (!view || !all_numbers({heads[1], heads[3]}) || heads[1] * heads[3] == 0 ||
        view->root == before_views(graph, old)) {
      continue;
    }
    Builder builder(graph, graph.node(graph.value(old).producer).origin);
    ValueId rows = find_matrices(builder, *view, heads, swapped);
    if (rows == kAbsent) {
      continue;
    }
    const Dim width = heads[1] * heads[3];
    if (graph.type(rows).shape->back() != width) {
      rows = builder.add(
          "Slice", {rows, builder.integers({view->offset.number()}),
                    builder.integers({(view->offset + width).number()}), builder.integers({2})});
    }
    const ValueId apart = reshape_to(builder, rows, {heads[0], heads[2], heads[1], heads[3]});
    graph.set_input(id, input, swap_heads_and_positions(builder, apart));
    graph.remove_if_unused(graph.value(old).producer);
  }
}

void straighten_result(Graph& graph, ValueId result) {
  const Node* reader = sole_reader(graph, result);
  int views = 0;
  for (; reader != nullptr && reader->definition->has(kView) && views < kMaxViews; ++views) {
    reader = sole_reader(graph, reader->outputs[0]);
  }
  if (reader == nullptr || reader->op != "Transpose" || !graph.type(result).has_rank(4) ||
      (views == 0 && Trail(graph, reader->outputs[0]).pass_transpose(heads_to_front()))) {
    return;
  }
  const std::optional<StridedView> view = StridedView::of(graph, reader->outputs[0], result);
  if (!view || view->root != result) {
    return;
  }
  const Dims& shape = *graph.type(result).shape;
  const auto [batch, heads, positions, depth] = std::tuple(shape[0], shape[1], shape[2], shape[3]);
  const Dim head_size = positions * depth;
  const bool has_batch_first =
      view->has_strides({batch, positions, heads, depth}, {heads * head_size, depth, head_size, 1});
  if (!has_batch_first && !view->has_strides({positions, batch, heads, depth},
                                             {depth, heads * head_size, head_size, 1})) {
    return;
  }
  Builder builder(graph, reader->origin);
  ValueId joined = swap_heads_and_positions(builder, result);
  if (!has_batch_first) {
    joined =
        swap_first_axes(builder, reshape_to(builder, joined, {batch, positions, heads * depth}));
  }
  graph.replace(reader->outputs[0],
                reshape_to(builder, joined, *graph.type(reader->outputs[0]).shape));
}

/// [batch, heads, positions, depth] before each head is repeated, and how often it is.
struct Repetition {
  ValueId source;
  int64_t count;
};

std::optional<Repetition> find_repetition(const Graph& graph, ValueId repeated) {
  Trail trail(graph, repeated);
  if (!trail.pass_view() || !trail.type().has_rank(5) ||
      (trail.producer("Expand") == nullptr && trail.producer("Tile") == nullptr)) {
    return std::nullopt;
  }
  const Dims& all = *trail.type().shape;
  trail.step(0);
  const bool fits = all[2].number() > 1 &&
                    graph.type(repeated).shape == Dims{all[0], all[1] * all[2], all[3], all[4]} &&
                    trail.type().shape == Dims{all[0], all[1], 1, all[3], all[4]} &&
                    trail.pass_view() && trail.type().shape == Dims{all[0], all[1], all[3], all[4]};
  return fits ? std::optional(Repetition{trail.value(), all[2].number()}) : std::nullopt;
}

}  // namespace

std::optional<Dims> find_batch_and_heads(const Graph& graph, ValueId heads) {
  const std::optional<StridedView> view = StridedView::of(graph, heads);
  const auto axes = view ? view->split(*graph.type(heads).shape) : std::nullopt;
  if (!axes || axes->front().empty()) {
    return std::nullopt;
  }
  const Dims& shape = *graph.type(heads).shape;
  const StridedView::Run inner = axes->front().back();
  const std::optional<Dim> batch = exact_quotient(shape[0], inner.size);
  const bool fits = batch && inner.size.is_number() && inner.stride == shape[2] && shape[1] != 1;
  return fits ? std::optional(Dims{*batch, inner.size}) : std::nullopt;
}

void straighten_heads(Graph& graph) {
  for (const NodeId id : graph.schedule()) {
    if (const Node& node = graph.node(id); node.op == "Attention") {
      straighten_inputs(graph, id);
      straighten_result(graph, node.outputs[0]);
    }
  }
}

void share_key_heads(Graph& graph) {
  for (const NodeId id : graph.schedule()) {
    const Node& old = graph.node(id);
    if (old.op != "Attention" || old.outputs.size() != 1 ||
        old.inputs.size() > kAttentionPastKeys) {
      continue;
    }
    const std::optional<Repetition> keys = find_repetition(graph, old.inputs[kAttentionKeys]);
    const std::optional<Repetition> values = find_repetition(graph, old.inputs[kAttentionValues]);
    if (!keys || !values || keys->count != values->count) {
      continue;
    }
    Node node = old;
    node.inputs[kAttentionKeys] = keys->source;
    node.inputs[kAttentionValues] = values->source;
    if (form_of(node.attributes) != AttentionForm::kOperator) {
      node.attributes.set(kKeyRepeats, keys->count);
    }
    graph.replace(old.outputs[0], Builder(graph, old.origin).add_node(std::move(node), 1).front());
  }
}

}  // namespace tiercel
