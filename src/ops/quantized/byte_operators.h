// The operators that rewrites make to keep a tensor in 8 bits, and how kernels read the parameters
// of such a tensor.
#pragma once

#include <string_view>

#include "base/integer_loops.h"
#include "ir/graph.h"
#include "ops/kernel.h"

namespace tiercel {

/// Replaces each byte with its entry in the attribute kByteTable, a tensor of 256 elements.
inline constexpr std::string_view kByteMapOp = "tiercel.ByteMap";
inline constexpr std::string_view kByteTable = "table";

/// Dequantises two tensors of one shape, adds them, applies a fused clamp and quantises. Its inputs
/// are each tensor with its scale and zero point, and then the output's scale and zero point.
inline constexpr std::string_view kByteSumOp = "tiercel.ByteSum";
inline constexpr size_t kByteSumSecond = 3;
inline constexpr size_t kByteSumOutput = 6;

/// Whether the node quantises float32 to 8-bit integers with one scale, or does the reverse.
bool converts_bytes(const Graph& graph, const Node& node);

/// Of the input `tensor`, which its one scale and its zero point follow.
ByteCoding read_coding(const KernelContext& context, size_t tensor);

/// Of the output, whose one scale and zero point are these inputs. It takes in a fused clamp, for
/// which the scale must be positive.
Quantization read_quantization(const KernelContext& context, size_t scale_input);

}  // namespace tiercel
