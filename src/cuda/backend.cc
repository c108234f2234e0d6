#include "cuda/backend.h"

#include "cuda/lowering.h"
#include "ops/backend.h"
#include "ops/device_counters.h"

namespace tiercel::cuda {

#define TIERCEL_LOWERING(name) Lowering name();
#include "cuda/lowerings.inc"
#undef TIERCEL_LOWERING

namespace {

/// Null if no family has a kernel for the node.
const Lowering* find_lowering(const Graph& graph, const Node& node) {
  static const std::array lowerings{
#define TIERCEL_LOWERING(name) name(),
#include "cuda/lowerings.inc"
#undef TIERCEL_LOWERING
  };
  const auto found = std::ranges::find_if(
      lowerings, [&](const Lowering& lowering) { return lowering.supports(graph, node); });
  return found == lowerings.end() ? nullptr : &*found;
}

class CudaBackend final : public Backend, public DeviceCounters {
 public:
  CudaBackend(const Context& context, const GpuOptions& options)
      : options_(options), account_{context, DeviceMemory(context), options.profiled} {}

  Memory& memory() override { return account_.memory; }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<CudaStream>(account_); }

  bool supports(const Graph& graph, const Node& node) const override {
    return find_lowering(graph, node) != nullptr;
  }

  bool prefers_channels_last(const Graph& graph, const Node& node) const override {
    const auto prefers = find_lowering(graph, node)->prefers_channels_last;
    return prefers != nullptr && prefers(graph, node);
  }

  std::unique_ptr<Kernel> make_kernel(const Graph& graph, const Node& node,
                                      WeightStore& weights) const override {
    return find_lowering(graph, node)->make({graph, node, weights, account_.memory, options_});
  }

  // Runs end complete, so no work is left to wait for.
  Reading read() const noexcept override {
    return {static_cast<double>(account_.busy_nanoseconds) / 1e6, account_.memory.held_bytes()};
  }

 private:
  const GpuOptions options_;
  mutable Account account_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(const Context& context, const GpuOptions& options) {
  return std::make_shared<CudaBackend>(context, options);
}

}  // namespace tiercel::cuda
