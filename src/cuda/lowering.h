// How a family of operators offers its kernels to the CUDA back end.
#pragma once

#include <memory>
#include <string_view>

#include "cuda/stream.h"
#include "ir/graph.h"
#include "ops/op_def.h"
#include "ops/weight_store.h"
#include "tensor/gpu_library.h"

namespace tiercel::cuda {

/// The most that a kernel's input or output may have, so that kernels count in 32 bits.
inline constexpr int64_t kMaxElements = std::numeric_limits<int32_t>::max();

struct KernelRequest {
  const Graph& graph;
  const Node& node;
  WeightStore& weights;
  /// Where packed weights go.
  Memory& memory;
  const GpuOptions& options;
};

/// A row of "cuda/lowerings.inc".
struct Lowering {
  /// It is asked before and after the change of layout. Once it has agreed, its kernel must serve
  /// every size that the node's types allow, and every value of a parameter that is no constant.
  bool (*supports)(const Graph& graph, const Node& node);
  std::unique_ptr<Kernel> (*make)(const KernelRequest& request);
  /// As Backend's, for a node that is supported. Null for never.
  bool (*prefers_channels_last)(const Graph& graph, const Node& node) = nullptr;
};

/// A kernel that queues work on the GPU. Its operands are dense and on the GPU, but for parameters
/// (see OpDef), which are on the host. An input may be empty although the output is not.
class CudaKernel : public Kernel {
 public:
  void plan(KernelContext& context) const final;
  void run(KernelContext& context) const final;

 protected:
  /// Called before `queue` when sizes may have changed, which for a late step is in every run. It
  /// may allocate and wait.
  virtual void prepare(KernelContext& /*context*/, CudaStream& /*stream*/) const {}

  /// May be recorded and never called again, so it must only queue kernels and copies on the GPU.
  virtual void queue(KernelContext& context, CudaStream& stream) const = 0;
};

using QueueFunction = void (*)(KernelContext&, CudaStream&);

/// A kernel that keeps nothing. `name` is a literal.
std::unique_ptr<Kernel> make_function_kernel(std::string_view name, QueueFunction function,
                                             KernelTraits traits = {});

/// Float32 or float16.
inline bool is_gpu_float(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16;
}

}  // namespace tiercel::cuda
