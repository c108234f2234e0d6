#include "cuda/cudnn/plan_cache.h"

#include <cmath>
#include <mutex>

#include "base/activation.h"
#include "tensor/convert.h"

namespace tiercel::cuda::cudnn {
namespace {

/// Beyond this, plans that no step holds are dropped.
constexpr size_t kMostPlans = 1024;

// Making or destroying a handle may wait for the whole GPU.
Handle make_handle(const Context& context) {
  cudnnHandle_t handle = nullptr;
  {
    const std::lock_guard lock(context.recording);
    check(cudnnCreate(&handle), "cudnnCreate");
  }
  return {handle, [&context](cudnnHandle_t unused) {
            release_on(context, [&] {
              const std::lock_guard lock(context.recording);
              cudnnDestroy(unused);  // Nothing could be done about a failure.
            });
          }};
}

/// The offsets of a trial's operands in one block. Those that are read come first.
struct TrialLayout {
  explicit TrialLayout(const ConvProblem& problem) {
    const auto bytes = [&](std::span<const int64_t> sizes) {
      constexpr int64_t kWorkspaceAlignment = 256;
      return round_up(byte_count(problem.dtype, sizes), kWorkspaceAlignment);
    };
    filter = bytes(problem.image);
    addend = filter + bytes(problem.filter);
    bias = addend + (problem.fusion.has_addend ? bytes(problem.output) : 0);
    output = bias + bytes(std::array{problem.output[1]});
    workspace = output + bytes(problem.output);
  }

  int64_t filter;
  int64_t addend;
  int64_t bias;
  int64_t output;
  int64_t workspace;
};

// Some engines refuse a problem only when they are run. And no fast one promises that its fused
// clamp passes NaN and infinity on, so it is given zeros and a bias of those, to see.
bool passes_trial(CudaStream& stream, const ConvProblem& problem, const Plan& plan) {
  const TrialLayout at(problem);
  DeviceMemory memory(stream.context());
  Buffer buffer(memory);
  std::byte* block = buffer.reserve(at.workspace + plan.workspace_bytes());
  cuda::check(cudaMemsetAsync(block, 0, at.bias, stream.queue().stream), "cudaMemsetAsync");
  const int64_t channels = problem.output[1];
  std::vector<float> values(channels, kInfinity);
  values[0] = std::numeric_limits<float>::quiet_NaN();
  std::vector<std::byte> pixel(channels * element_size(problem.dtype));
  convert(DType::kFloat32, values.data(), problem.dtype, pixel.data(), channels);
  stream.upload(block + at.bias, pixel.data(), std::ssize(pixel));
  plan.execute(stream.queue().stream,
               {block, block + at.filter, block + at.bias, block + at.addend, block + at.output,
                plan.workspace_bytes() > 0 ? block + at.workspace : nullptr});
  stream.download(pixel.data(), block + at.output, std::ssize(pixel));
  stream.synchronize();
  convert(problem.dtype, pixel.data(), DType::kFloat32, values.data(), channels);
  return !problem.fusion.has_bias ||
         (std::isnan(values[0]) && std::ranges::count(values, kInfinity) == channels - 1);
}

}  // namespace

std::shared_ptr<const Plan> PlanCache::get(CudaStream& stream, const ConvProblem& problem) {
  if (const auto known = plans_.find(problem); known != plans_.end()) {
    return known->second;
  }
  if (!handle_) {
    handle_ = make_handle(stream.context());
  }
  if (plans_.size() >= kMostPlans) {
    stream.synchronize();
    std::erase_if(plans_, [](const auto& entry) { return entry.second.use_count() <= 1; });
  }
  const auto trial = [&](const Plan& plan) { return passes_trial(stream, problem, plan); };
  return plans_.emplace(problem, find_plan(handle_, problem, trial)).first->second;
}

}  // namespace tiercel::cuda::cudnn
