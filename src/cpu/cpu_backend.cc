#include "cpu/cpu_backend.h"

#include <algorithm>
#include <cstdlib>

#include "cpu/kernels.h"
#include "ops/window.h"

namespace tiercel {
namespace {

using Factory = std::unique_ptr<Kernel> (*)(const KernelRequest&);

std::unique_ptr<Kernel> first_offered(const KernelRequest& request,
                                      std::initializer_list<Factory> factories) {
  for (const Factory make : factories) {
    if (std::unique_ptr<Kernel> kernel = make(request)) {
      return kernel;
    }
  }
  return make_portable_kernel(request.node);
}

class CpuBackend final : public Backend {
 public:
  /// Null for portable kernels only.
  explicit CpuBackend(const Microkernels* kernels) : kernels_(kernels) {}

  Memory& memory() override { return host_memory(); }
  bool supports(const Graph& /*graph*/, const Node& /*node*/) const override { return true; }
  bool computes_in_float32(const Graph& /*graph*/, const Node& /*node*/) const override {
    return true;
  }

  bool prefers_channels_last(const Graph& graph, const Node& node) const override {
    return kernels_ != nullptr && (has_fast_conv(graph, node) || has_fast_pool(graph, node) ||
                                   has_fast_channel_norm(graph, node) || is_integer_conv(node) ||
                                   is_byte_pool(graph, node));
  }

  std::unique_ptr<Kernel> make_kernel(const Graph& graph, const Node& node,
                                      WeightStore& weights) const override {
    if (kernels_ == nullptr) {
      return make_portable_kernel(node);
    }
    const KernelRequest request{*kernels_, graph, node, weights};
    if (graph.type(node.outputs[0]).dtype != DType::kFloat32 || is_integer_product(node)) {
      return first_offered(request, {make_integer_depthwise, make_integer_product, make_quantizer,
                                     make_byte_kernel, make_tied_lookup, make_attention});
    }
    if (!node.attributes.flag(kChannelsLast)) {
      return first_offered(request, {make_matmul,
                                     make_fused_cells,
                                     make_recurrent,
                                     make_attention,
                                     make_elementwise,
                                     make_layer_norm,
                                     make_gate,
                                     make_softmax,
                                     make_column_conv,
                                     make_column_transposed_conv,
                                     make_dequantized_matmul,
                                     make_block_matmul,
                                     make_grouped_matmul,
                                     make_tied_lookup,
                                     make_quantizer,
                                     make_copy,
                                     make_shuffle,
                                     make_fixed_indexing,
                                     make_resize,
                                     make_pad});
    }
    if (has_fast_conv(graph, node)) {
      return first_offered(request, {make_upsampling_conv, make_signal_conv, make_winograd_conv,
                                     make_transposed_conv, make_depthwise_conv, make_tapwise_conv,
                                     make_direct_conv});
    }
    return first_offered(request, {make_pool, make_channel_norm});
  }

 private:
  const Microkernels* kernels_;
};

}  // namespace

std::string choose_instruction_set(std::string_view limit) {
  constexpr auto kBestFirst =
      std::to_array<std::string_view>({"avx512", "avx2", "sse4", "neon", "generic", kPortable});
  if (const char* from_environment = std::getenv("TIERCEL_ISA"); from_environment != nullptr) {
    limit = limit.empty() ? from_environment : limit;
  }
  const auto* allowed =
      limit.empty() ? kBestFirst.begin() : std::find(kBestFirst.begin(), kBestFirst.end(), limit);
  require(allowed != kBestFirst.end(), "expected one of the instruction sets {}; found '{}'",
          join(kBestFirst), limit);
  for (const Microkernels& kernels : available_microkernels()) {
    if (std::find(allowed, kBestFirst.end(), kernels.name) != kBestFirst.end()) {
      return std::string(kernels.name);
    }
  }
  return std::string(kPortable);
}

std::unique_ptr<Backend> make_cpu_backend(std::string_view instruction_set) {
  for (const Microkernels& kernels : available_microkernels()) {
    if (kernels.name == instruction_set) {
      return std::make_unique<CpuBackend>(&kernels);
    }
  }
  return std::make_unique<CpuBackend>(nullptr);
}

}  // namespace tiercel
