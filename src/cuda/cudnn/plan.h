// Chooses the engine with which cuDNN computes a convolution, and runs it.
#pragma once

#include <memory>

#include "base/function_ref.h"
#include "cuda/cudnn/conv_graph.h"

namespace tiercel::cuda::cudnn {

using Handle = std::shared_ptr<cudnnContext>;

/// Aligned to 16 bytes. The output overlaps no other. What the plan does not fuse is ignored.
struct ConvAddresses {
  const void* image;
  const void* filter;
  const void* bias;
  const void* addend;
  void* output;
  void* workspace;
};

/// One thread at a time may use the plans of a handle. A plan must outlive the work that it has
/// queued, and the recordings of that work.
class Plan {
 public:
  /// An engine's configuration, with all that it refers to.
  struct Source {
    Handle handle;
    std::shared_ptr<const ConvGraph> graph;
    Descriptor configuration;
  };

  Plan(Source source, Fusion fusion);

  Fusion fusion() const { return fusion_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }
  void execute(cudaStream_t stream, const ConvAddresses& addresses) const;

 private:
  Source source_;
  Fusion fusion_;
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  int64_t workspace_bytes_ = 0;
};

/// Runs a plan once. A Refusal passes on to the next engine, and false ends the search with no
/// plan, since the engines further down the list are slower than an epilogue of our own.
using Trial = FunctionRef<bool(const Plan&)>;

/// The first engine in the order of cuDNN's heuristics that is accurate, repeatable and compiled
/// already. Nothing is timed, so a problem gets the same one each time. Null if there is none.
std::unique_ptr<Plan> find_plan(const Handle& handle, const ConvProblem& problem, Trial trial);

}  // namespace tiercel::cuda::cudnn
