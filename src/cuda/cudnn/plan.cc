#include "cuda/cudnn/plan.h"

#include "tensor/sizes.h"

namespace tiercel::cuda::cudnn {
namespace {

/// Leaves room for the notes that a later cuDNN may add.
constexpr int64_t kMostNotes = 64;

/// Some engines copy all their operands into another layout, and others keep partial sums.
int64_t workspace_limit(const ConvProblem& problem) {
  constexpr int64_t kAlwaysAllowed = int64_t{32} << 20;
  const int64_t elements =
      element_count(problem.image) + element_count(problem.filter) + element_count(problem.output);
  return kAlwaysAllowed + 2 * elements * element_size(problem.dtype);
}

bool is_acceptable(cudnnBackendNumericalNote_t note, const ConvProblem& problem) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return problem.dtype == DType::kFloat16 || problem.allows_tf32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    // Besides losing digits, transforms spread one NaN or infinity over a whole tile.
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
      return false;
    default:
      return true;
  }
}

// The note about CUDA graphs is not asked for. It is about cuDNN's own way of building them, and
// the compiled engines lack it although a stream can capture them.
bool is_acceptable(const Descriptor& configuration, const ConvProblem& problem) {
  const std::vector<Descriptor> engines = configuration.read_descriptors(
      CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  if (engines.empty()) {
    return false;
  }
  const auto numerical =
      engines[0].read<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, kMostNotes);
  const auto behavior =
      engines[0].read<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, kMostNotes);
  // Where the fast engines decline a fusion, the heuristics still list a generic one that takes it.
  if (problem.dtype == DType::kFloat16 && problem.fusion != Fusion{} &&
      std::ranges::count(numerical, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) == 0) {
    return false;
  }
  return std::ranges::count(behavior, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0 &&
         std::ranges::all_of(numerical, [&](auto note) { return is_acceptable(note, problem); });
}

std::vector<Descriptor> list_configurations(const ConvGraph& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph.get()})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode)
      .finalize();
  return heuristics.read_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                     CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                     heuristics.count_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS));
}

std::unique_ptr<Plan> search(const Handle& handle, const ConvProblem& problem,
                             cudnnBackendHeurMode_t mode, Trial trial) try {
  const auto graph = std::make_shared<const ConvGraph>(handle.get(), problem);
  for (Descriptor& configuration : list_configurations(*graph, mode)) {
    try {
      if (is_acceptable(configuration, problem)) {
        auto plan = std::make_unique<Plan>(Plan::Source{handle, graph, std::move(configuration)},
                                           problem.fusion);
        if (plan->workspace_bytes() <= workspace_limit(problem)) {
          return trial(*plan) ? std::move(plan) : nullptr;
        }
      }
    } catch (const Refusal&) {
      // The heuristics list engines that turn out not to take the problem.
    }
  }
  return nullptr;
} catch (const Refusal&) {
  return nullptr;
}

}  // namespace

Plan::Plan(Source source, Fusion fusion) : source_(std::move(source)), fusion_(fusion) {
  plan_.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, source_.handle.get())
      .refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {source_.configuration.get()})
      .finalize();
  workspace_bytes_ = plan_.read<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0);
}

void Plan::execute(cudaStream_t stream, const ConvAddresses& addresses) const {
  std::vector<int64_t> ids;
  std::vector<void*> pointers;
  const auto bind = [&](TensorId id, const void* address) {
    ids.push_back(id);
    pointers.push_back(const_cast<void*>(address));
  };
  bind(kImageId, addresses.image);
  bind(kFilterId, addresses.filter);
  bind(kOutputId, addresses.output);
  if (fusion_.has_bias) {
    bind(kBiasId, addresses.bias);
  }
  if (fusion_.has_addend) {
    bind(kAddendId, addresses.addend);
  }
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
      .set_list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, addresses.workspace)
      .finalize();
  check(cudnnSetStream(source_.handle.get(), stream), "cudnnSetStream");
  check(cudnnBackendExecute(source_.handle.get(), plan_.get(), pack.get()), "cudnnBackendExecute");
}

std::unique_ptr<Plan> find_plan(const Handle& handle, const ConvProblem& problem, Trial trial) {
  std::unique_ptr<Plan> plan = search(handle, problem, CUDNN_HEUR_MODE_A, trial);
  // The engines of last resort are too slow to be worth a fusion.
  if (!plan && problem.fusion == Fusion{}) {
    plan = search(handle, problem, CUDNN_HEUR_MODE_FALLBACK, trial);
  }
  return plan;
}

}  // namespace tiercel::cuda::cudnn
