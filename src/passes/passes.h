// The rewrites of a graph. Each leaves its results as they were, up to float rounding, takes time
// linear in the number of nodes, and does not look into subgraphs.
#pragma once

#include "base/function_ref.h"
#include "ir/graph.h"

namespace tiercel {

using NodePredicate = FunctionRef<bool(const Node&)>;

/// Whether 8-bit weights become floats where a product of floats is faster for it.
enum class ByteWeights { kExpand, kKeep };

/// Computes nodes whose inputs are constants, and replaces arithmetic on shapes with its result.
void fold_constants(Graph& graph, ByteWeights weights = ByteWeights::kExpand);

/// A constant with the elements of `value`, if its node has only constant inputs and is a view or
/// within what folding may spend. Otherwise `value`.
ValueId folded(Graph& graph, ValueId value);

/// Merges nodes that move data, and drops those that move nothing.
void simplify(Graph& graph);

/// Leaves one of each set of nodes that compute the same from the same inputs.
void merge_duplicates(Graph& graph);

/// Gathers activations that are written as formulas, and merges into each convolution and matrix
/// product the nodes that it can do on the side.
void fuse(Graph& graph);

/// Does the same for the activations that only the host has. It must come after `fuse`.
void fuse_host_activations(Graph& graph);

/// Gathers layer and RMS norms that are written as formulas.
void recognize_norms(Graph& graph);

/// Merges into a device's norms and matrix products the sums and activations that they can do on
/// the side. The nodes must have been placed.
void merge_side_work(Graph& graph);

/// Merges residuals into the host's matrix products, or else into its layer and RMS norms.
void merge_host_residuals(Graph& graph);

/// Makes the host compute in 8-bit integers what lies between nodes that dequantise and quantise,
/// and merges into integer products what scales their sums. It must come before `fold_constants`.
void compute_in_integers(Graph& graph);

/// Makes lookups and matrix products dequantise only what they are reading of their weights. It
/// must come before `fuse`.
void rewrite_quantized(Graph& graph);

/// Makes the chosen nodes compute 16-bit floats in float32. Values are narrowed again only where
/// the model casts to them, or something else needs them narrow. A mean that goes into a softmax is
/// always widened, along with that softmax.
void widen_half_floats(Graph& graph, NodePredicate is_chosen);

/// Gives the chosen convolutions and pools their channels as the last axis, and carries that
/// layout through the nodes between them, which may include the chosen norms.
void use_channels_last(Graph& graph, NodePredicate is_chosen);

/// Gathers group norms that are written as instance norms, and takes constants for each channel
/// into the scale and bias of either. It must come before `use_channels_last`.
void gather_channel_norms(Graph& graph);

/// Merges activations into the host's instance and group norms that have their channels last.
void activate_channel_norms(Graph& graph);

/// Makes one copy, or none, of nodes that only rearrange elements, and separates large max pools.
void merge_moves(Graph& graph);

/// Whether a chain may compute a result again for each element that it is broadcast to.
enum class Repeats { kIfCheap, kNever };

/// Merges connected elementwise nodes that are chosen into chains, each in the place of its last
/// node. A chain that is not chosen in turn is left as the nodes that it was made of.
void merge_chains(Graph& graph, NodePredicate is_chosen, Repeats repeats = Repeats::kIfCheap);

}  // namespace tiercel
