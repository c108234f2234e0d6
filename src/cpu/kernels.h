// The CPU's fast kernels, for float32 and for products of 8-bit integers. Each factory returns null
// for a node that is not its own.
#pragma once

#include <memory>

#include "ir/graph.h"
#include "microkernels/microkernels.h"
#include "ops/kernel.h"
#include "ops/weight_store.h"

namespace tiercel {

struct KernelRequest {
  const Microkernels& kernels;
  const Graph& graph;
  const Node& node;
  WeightStore& weights;
};

/// `count` floats that `fill` makes from the constants `sources`, unless the store has them.
const float* store_floats(const KernelRequest& request, std::vector<ValueId> sources,
                          std::string_view packing, int64_t count, FunctionRef<void(float*)> fill);

/// A constant as an Epilogue's bias.
const float* store_bias(const KernelRequest& request, ValueId bias);

/// Whether a convolution or a pool has a fast kernel once its channels are last.
bool has_fast_conv(const Graph& graph, const Node& node);
bool has_fast_pool(const Graph& graph, const Node& node);

// For convolutions with channels last, in the order in which they are tried.
std::unique_ptr<Kernel> make_upsampling_conv(const KernelRequest& request);
std::unique_ptr<Kernel> make_signal_conv(const KernelRequest& request);
std::unique_ptr<Kernel> make_winograd_conv(const KernelRequest& request);
std::unique_ptr<Kernel> make_transposed_conv(const KernelRequest& request);
std::unique_ptr<Kernel> make_depthwise_conv(const KernelRequest& request);
std::unique_ptr<Kernel> make_tapwise_conv(const KernelRequest& request);
std::unique_ptr<Kernel> make_direct_conv(const KernelRequest& request);

// For convolutions in ONNX's layout: those that the kernels above do not take, and DeformConv.
std::unique_ptr<Kernel> make_column_conv(const KernelRequest& request);
std::unique_ptr<Kernel> make_column_transposed_conv(const KernelRequest& request);

/// For pools with channels last.
std::unique_ptr<Kernel> make_pool(const KernelRequest& request);

/// For instance and group norms with channels last.
bool has_fast_channel_norm(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_channel_norm(const KernelRequest& request);

// For nodes that move floats, in any layout.
std::unique_ptr<Kernel> make_copy(const KernelRequest& request);
std::unique_ptr<Kernel> make_shuffle(const KernelRequest& request);
std::unique_ptr<Kernel> make_fixed_indexing(const KernelRequest& request);
std::unique_ptr<Kernel> make_resize(const KernelRequest& request);
std::unique_ptr<Kernel> make_pad(const KernelRequest& request);

/// QLinearConv and ConvInteger, which are fastest with channels last.
bool is_integer_conv(const Node& node);
/// Those in either layout, QLinearMatMul and MatMulInteger.
bool is_integer_product(const Node& node);
std::unique_ptr<Kernel> make_integer_product(const KernelRequest& request);

/// For those with channels last in which each channel has a filter of its own.
std::unique_ptr<Kernel> make_integer_depthwise(const KernelRequest& request);

/// Between float32 and 8-bit integers, with one scale.
std::unique_ptr<Kernel> make_quantizer(const KernelRequest& request);

/// A MaxPool of 8-bit integers, which has a fast kernel once its channels are last.
bool is_byte_pool(const Graph& graph, const Node& node);
/// For that, and for the elementwise operators from bytes to bytes.
std::unique_ptr<Kernel> make_byte_kernel(const KernelRequest& request);

std::unique_ptr<Kernel> make_dequantized_matmul(const KernelRequest& request);
std::unique_ptr<Kernel> make_matmul(const KernelRequest& request);
std::unique_ptr<Kernel> make_block_matmul(const KernelRequest& request);
std::unique_ptr<Kernel> make_grouped_matmul(const KernelRequest& request);
/// For a table that is also a product's weights, and is kept only in their packed form.
std::unique_ptr<Kernel> make_tied_lookup(const KernelRequest& request);
/// For an LSTM or a GRU with constant weights and the usual kind of cell.
std::unique_ptr<Kernel> make_fused_cells(const KernelRequest& request);
std::unique_ptr<Kernel> make_recurrent(const KernelRequest& request);
std::unique_ptr<Kernel> make_attention(const KernelRequest& request);
std::unique_ptr<Kernel> make_elementwise(const KernelRequest& request);
std::unique_ptr<Kernel> make_layer_norm(const KernelRequest& request);
std::unique_ptr<Kernel> make_gate(const KernelRequest& request);
std::unique_ptr<Kernel> make_softmax(const KernelRequest& request);

}  // namespace tiercel
