// Rewrites that let products and lookups read large weights in the form in which they are stored.
#pragma once

#include "ir/graph.h"

namespace tiercel {

/// Takes the Transposes and widening Casts of large constant matrices into the host's MatMuls, and
/// moves them behind Gathers. It must come before folding, which would make copies of them.
void read_weights_as_stored(Graph& graph);

/// Gives products with quantised weights the one form that has fast kernels, where they fit it, and
/// makes lookups in blocks of 4 bits dequantise only what they pick. It must come after
/// `rewrite_quantized`.
void form_block_products(Graph& graph);

}  // namespace tiercel
