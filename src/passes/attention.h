// The rewrites that make attention one node, which reads its inputs where they were made.
#pragma once

#include "passes/passes.h"

namespace tiercel {

/// Replaces softmax(queries @ keys * scale + mask) @ values, in the ways that exporters write it,
/// with an Attention node if that is supported. It must come before `fuse`.
void recognize_attention(Graph& graph, NodePredicate is_supported);

/// Makes the chosen Attention nodes do without the Transposes that split and join their heads, and
/// merges the products that make their queries, keys and values from one input. It must come after
/// `fuse`.
void read_heads_in_place(Graph& graph, NodePredicate is_chosen);

}  // namespace tiercel
