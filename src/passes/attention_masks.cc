// Exporters expand a mask to all queries and keys. Attention needs only what varies.
#include "ops/activation.h"
#include "ops/attention.h"
#include "passes/attention.h"
#include "passes/mask_reader.h"

namespace tiercel {
namespace {

Dim positions_of(const Type& heads) { return (*heads.shape)[heads.shape->size() - 2]; }

/// Gives the node what the mask does to keys in a query's future, if that is one number.
bool take_future(const Graph& graph, Node& node, const MaskParts& parts) {
  const std::optional<double> future = scalar_constant(graph, parts.future);
  const DType dtype = graph.type(parts.future).dtype;
  if (!future || node.attributes.has(kFutureScore) ||
      !fits_scores(*parts.triangle, positions_of(graph.type(node.inputs[kAttentionQueries])),
                   positions_of(graph.type(node.inputs[kAttentionKeys])))) {
    return false;
  }
  if (dtype == DType::kBool && *future == 0) {
    node.attributes.set(kFutureScore, node.attributes.real(kHiddenScore, -kInfinity));
  } else if (dtype == DType::kFloat32) {
    node.attributes.set(kFutureBias, static_cast<float>(*future));
  }
  return node.attributes.has(kFutureScore) || node.attributes.has(kFutureBias);
}

bool changes_no_score(const Graph& graph, ValueId mask) {
  const std::optional<double> value = scalar_constant(graph, mask);
  return value && (*value != 0) == (graph.type(mask).dtype == DType::kBool);
}

bool has_readable_mask(const Graph& graph, const Node& node) {
  const auto is_ranked = [&](ValueId id) { return id != kAbsent && graph.type(id).shape; };
  if (node.op != "Attention" || node.outputs.size() != 1 ||
      node.inputs.size() != kAttentionMask + 1 || !std::ranges::all_of(node.inputs, is_ranked) ||
      graph.type(node.outputs[0]).dtype != DType::kFloat32) {
    return false;
  }
  // ONNX's operator hides the keys beyond a mask's columns.
  const Dims& mask = *graph.type(node.inputs[kAttentionMask]).shape;
  return form_of(node.attributes) != AttentionForm::kOperator ||
         (!mask.empty() && mask.back() == positions_of(graph.type(node.inputs[kAttentionKeys])));
}

bool replace_mask(Graph& graph, const Node& old, const MaskParts& parts) {
  // The reader may have looked through a Squeeze.
  if (const std::optional<Dims>& shape = graph.type(parts.seen).shape;
      !shape || shape->size() > 4) {
    return false;
  }
  Node node = old;
  node.inputs[kAttentionMask] = parts.seen;
  node.attributes.set(kBroadcastsMask, 1);
  if (changes_no_score(graph, parts.seen)) {
    node.inputs.pop_back();
  }
  if (parts.triangle ? !take_future(graph, node, parts) : node.inputs == old.inputs) {
    return false;
  }
  // An Expand may be all that gives the result its batch.
  const ValueId result = Builder(graph, old.origin).add_node(std::move(node), 1).front();
  const bool is_same = graph.type(result).is_same_tensor_type(graph.type(old.outputs[0]));
  if (is_same) {
    graph.replace(old.outputs[0], result);
  }
  return is_same;
}

}  // namespace

void narrow_masks(Graph& graph) {
  const size_t old_nodes = graph.node_count();
  MaskReader causal(graph, true);
  MaskReader plain(graph, false);
  for (const NodeId id : graph.schedule()) {
    const Node& node = graph.node(id);
    if (has_readable_mask(graph, node) &&
        !replace_mask(graph, node, causal.read(node.inputs[kAttentionMask]))) {
      replace_mask(graph, node, plain.read(node.inputs[kAttentionMask]));
    }
  }
  if (graph.node_count() > old_nodes) {
    graph.remove_unused();
  }
}

}  // namespace tiercel
