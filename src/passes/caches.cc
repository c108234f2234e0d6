#include "passes/caches.h"

#include "ops/attention.h"
#include "ops/builder.h"
#include "ops/cache.h"
#include "ops/shape_context.h"

namespace tiercel {
namespace {

bool is_graph_input(const Graph& graph, ValueId id) {
  return id != kAbsent && graph.value(id).producer == kAbsent && graph.constant(id) == nullptr;
}

}  // namespace

void mark_caches(Graph& graph) {
  for (size_t index = 0; index < graph.outputs().size() && !graph.is_subgraph(); ++index) {
    const ValueId present = graph.outputs()[index];
    const Node* concat = graph.producer(present, "Concat");
    if (concat == nullptr || concat->inputs.size() != 2 ||
        !is_graph_input(graph, concat->inputs[0]) || !graph.type(present).is_early() ||
        !is_float(graph.type(present).dtype) || bit_width(graph.type(present).dtype) < 16) {
      continue;
    }
    const Dims& past = *graph.type(concat->inputs[0]).shape;
    const size_t axis = normalize_axis(concat->attributes.get<int64_t>("axis"), past.size());
    if (!past[axis].is_number()) {
      graph.replace(present,
                    Builder(graph, concat->origin)
                        .add(kAppendOp, concat->inputs, {{"axis", static_cast<int64_t>(axis)}}));
    }
  }
}

bool attends_to_cache(const Graph& graph, const Node& node) {
  const auto is_cache = [&](const CachedInput& cached) {
    return is_graph_input(graph, node.input(cached.past)) ||
           graph.producer(node.inputs[cached.recent], kAppendOp) != nullptr;
  };
  return node.op == "Attention" && node.outputs.size() <= kAttentionScores &&
         is_cache(kCachedKeys) && is_cache(kCachedValues);
}

}  // namespace tiercel
