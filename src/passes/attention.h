// The rewrites that make attention one node, which reads its inputs where they were made.
#pragma once

#include <optional>

#include "passes/passes.h"

namespace tiercel {

/// From [batch, positions, heads, depth] to what Attention reads, and back.
inline Sizes heads_to_front() { return {0, 2, 1, 3}; }

/// Replaces softmax(queries @ keys * scale + mask) @ values, in the ways that exporters write it,
/// with an Attention node if that is supported. It must come before `fuse`.
void recognize_attention(Graph& graph, NodePredicate is_supported);

/// The batch and the heads of [batch * heads, positions, depth], if the heads lay side by side
/// where they were made.
std::optional<Dims> find_batch_and_heads(const Graph& graph, ValueId heads);

/// Replaces other ways to split and join an Attention's heads, such as those of PyTorch's
/// MultiheadAttention, with the usual Reshape and Transpose. It must come after `fuse`.
void straighten_heads(Graph& graph);

/// Makes the chosen Attention nodes do without the Transposes that split and join their heads, and
/// merges the products that make their queries, keys and values from one input. It must come after
/// `fuse`. The merged weights are not folded.
void read_heads_in_place(Graph& graph, NodePredicate is_chosen);

/// Makes Attention read keys and values from before they are repeated for each group of heads.
void share_key_heads(Graph& graph);

/// Gives Attention its mask from before that is expanded, and a causal part as an attribute, which
/// only the host knows.
void narrow_masks(Graph& graph);

/// Gathers rotary embeddings that are written as formulas.
void recognize_rotary(Graph& graph);

/// Merges the products that make an Attention's queries, keys and values from one input, whatever
/// is done to each head afterwards.
void merge_projections(Graph& graph);

/// Makes one step of the Transposes and rotations between such a product and a cache.
void merge_head_copies(Graph& graph);

}  // namespace tiercel
