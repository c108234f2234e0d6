// Rewrites of 8-bit activations: the parts of `compute_in_integers`, and one for devices.
#pragma once

#include "passes/pattern.h"

namespace tiercel {

/// The node that makes float32 of 8-bit integers with one scale, if `value` is the result of one.
const Node* dequantizer_of(const Graph& graph, ValueId value);

/// For a QuantizeLinear with one scale: its result, from the bytes that its input is made of.
pattern::Replacement stay_in_bytes(const pattern::Match& match, Builder& builder);

/// Takes each MaxPool of 8-bit integers through float32, which holds them all and which a device
/// can pool.
void pool_bytes_in_floats(Graph& graph);

}  // namespace tiercel
