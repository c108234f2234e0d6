// A stream's cuDNN handle and plans. Equal layers share a plan, and sizes that come back find
// theirs. Streams share none, since not every engine may be run by two threads at once.
#pragma once

#include <map>

#include "cuda/cudnn/plan.h"
#include "cuda/stream.h"

namespace tiercel::cuda::cudnn {

class PlanCache {
 public:
  /// Null if cuDNN has no engine that will do. The caller holds the plan for as long as a
  /// recording may use it. A new problem waits for the stream.
  std::shared_ptr<const Plan> get(CudaStream& stream, const ConvProblem& problem);

 private:
  Handle handle_;
  /// Null where cuDNN has none.
  std::map<ConvProblem, std::shared_ptr<const Plan>> plans_;
};

}  // namespace tiercel::cuda::cudnn
