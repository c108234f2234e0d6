// Rewrites of products with constant weights, which are most of a transformer's work.
#pragma once

#include <span>

#include "ir/graph.h"

namespace tiercel {

/// The node that computes `value`, if that is a product with a constant matrix, and perhaps a
/// constant bias and an activation. Otherwise null.
const Node* find_projection(const Graph& graph, ValueId value);

/// Makes one product, and a Split, of those projections among `values` that have one input.
void merge_products(Graph& graph, std::span<const ValueId> values);

/// Makes one product of the two in a gated feed-forward block.
void merge_gates(Graph& graph);

/// Clears Reshapes and Transposes out of the way between a projection and what follows it. Returns
/// whether there were any, since `fuse` may then find more.
bool clear_moves_round_products(Graph& graph);

/// The flag of a Concat of the weights of merged products. It is computed just before they are
/// packed, so that no more than one product's weights are in memory twice.
inline constexpr std::string_view kJoinsWeights = "tiercel.joins_weights";

/// A view of `buffer` with the type of such a Concat's result, which `join_weights` then fills.
Tensor room_to_join(const Graph& graph, const Node& concat, Buffer& buffer);
void join_weights(const Graph& graph, const Node& concat, Buffer& buffer);

}  // namespace tiercel
