// Turns the CUDA runtime's return codes into errors. Kernels' files include it, so it stays light.
#pragma once

#include <cuda_runtime_api.h>

namespace tiercel::cuda {

/// Throws kOutOfMemory or kDevice.
[[noreturn]] void throw_status(cudaError_t status, const char* call);

inline void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) {
    throw_status(status, call);
  }
}

/// For a call that gives something back, where nothing could be done about a failure. A GPU that
/// has failed for good fails the next checked call too.
inline void disregard(cudaError_t status) noexcept {
  if (status != cudaSuccess) {
    cudaGetLastError();
  }
}

}  // namespace tiercel::cuda
