#include "compile/rewrite.h"

#include "compile/placement.h"
#include "ops/attention.h"
#include "passes/attention.h"
#include "passes/caches.h"
#include "passes/integers.h"
#include "passes/passes.h"
#include "passes/products.h"
#include "passes/stored_weights.h"
#include "passes/untranspose.h"
#include "passes/views.h"

namespace tiercel {
namespace {

void tidy(Graph& graph) {
  fold_constants(graph);
  simplify(graph);
}

/// Gives each node the element type and the layout that its back end computes in.
void lower(Graph& graph, const ProgramOptions& options, bool keeps_caches_narrow) {
  const auto backend_of = [&](const Node& node) -> Backend& {
    const bool is_offered = options.device != nullptr && options.device->supports(graph, node);
    return is_offered ? *options.device : *options.host;
  };
  widen_half_floats(graph, [&](const Node& node) {
    if (keeps_caches_narrow && attends_to_cache(graph, node)) {
      return false;
    }
    // No device has a kernel for these, and yet they leave a tensor where it is.
    const bool reads_no_elements = node.definition->has(kView) || reads_only_sizes(node);
    return !(options.device != nullptr && reads_no_elements) &&
           backend_of(node).computes_in_float32(graph, node);
  });
  use_channels_last(
      graph, [&](const Node& node) { return backend_of(node).prefers_channels_last(graph, node); });
}

/// Leaves of a transformer's layer little but its products, its Attention and its norms. It must
/// come after the last folding, which would join the weights of all merged products at once.
void tune_layers_for_host(Graph& graph) {
  recognize_rotary(graph);
  if (std::ranges::any_of(graph.schedule(),
                          [&](NodeId id) { return graph.node(id).op == "Attention"; })) {
    merge_duplicates(graph);
    narrow_masks(graph);
    merge_projections(graph);
    merge_head_copies(graph);
    read_heads_in_place(graph, [](const Node&) { return true; });
    drop_idle_views(graph);
  }
  merge_gates(graph);
  merge_host_residuals(graph);
}

/// The part of that for which a device has kernels. Its heads are read in place already.
void tune_layers_for_device(Graph& graph) {
  recognize_rotary(graph);
  merge_duplicates(graph);
  share_key_heads(graph);
  merge_projections(graph);
  merge_head_copies(graph);
  merge_gates(graph);
  // Placement must see the joined weights as the constants that they are.
  fold_constants(graph);
}

void optimize_for_host(Graph& graph, const ProgramOptions& options) {
  read_weights_as_stored(graph);
  compute_in_integers(graph);
  tidy(graph);
  rewrite_quantized(graph);
  form_block_products(graph);
  untranspose_convs(graph);
  recognize_attention(graph, [](const Node&) { return true; });
  fuse(graph);
  share_key_heads(graph);
  straighten_heads(graph);
  if (clear_moves_round_products(graph)) {
    fuse(graph);
  }
  recognize_norms(graph);
  fuse_host_activations(graph);
  gather_channel_norms(graph);
  mark_caches(graph);
  lower(graph, options, /*keeps_caches_narrow=*/true);
  tidy(graph);
  tune_layers_for_host(graph);
  merge_moves(graph);
  activate_channel_norms(graph);
}

void optimize_for_device(Graph& graph, const ProgramOptions& options) {
  const auto is_offered = [&](const Node& node) { return options.device->supports(graph, node); };
  tidy(graph);
  rewrite_quantized(graph);
  form_block_products(graph);
  pool_bytes_in_floats(graph);
  recognize_attention(graph, [&](const Node& node) {
    return is_offered(node) && !node.attributes.has(kFutureScore);
  });
  fuse(graph);
  read_heads_in_place(graph, is_offered);
  fold_constants(graph);
  recognize_norms(graph);
  lower(graph, options, /*keeps_caches_narrow=*/false);
  tidy(graph);
  tune_layers_for_device(graph);
}

}  // namespace

void rewrite(Graph& graph, const ProgramOptions& options) {
  if (options.optimization >= OptimizationLevel::kAll) {
    (options.device != nullptr ? optimize_for_device : optimize_for_host)(graph, options);
    return;
  }
  const bool tidies = options.optimization >= OptimizationLevel::kBasic;
  if (tidies) {
    tidy(graph);
  }
  lower(graph, options, /*keeps_caches_narrow=*/false);
  if (tidies) {
    tidy(graph);
  }
}

}  // namespace tiercel
