#include "cuda/status.h"

#include "base/error.h"

namespace tiercel::cuda {

void throw_status(cudaError_t status, const char* call) {
  disregard(status);
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
       "the GPU failed in {}: {} ({})", call, cudaGetErrorString(status), cudaGetErrorName(status));
}

}  // namespace tiercel::cuda
