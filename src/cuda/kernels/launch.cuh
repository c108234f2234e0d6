// How a kernel is started. A kernel is a struct of plain data with a call operator. The tests
// compile these same files for the CPU, and run each of the GPU's threads there.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/kernels/queue.h"
#include "cuda/status.h"

namespace tiercel::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

template <class Body>
__global__ void __launch_bounds__(Body::kThreads) run_block(const __grid_constant__ Body body) {
  body();
}

/// Runs `body()` in blocks of `Body::kThreads` threads. The grid's y and z are at most 65,535.
template <class Body>
void launch(const Queue& queue, dim3 grid, const Body& body) {
  static_assert(sizeof(Body) <= 4096, "a kernel's parameters must fit in 4 KiB");
  if (grid.x > 0 && grid.y > 0 && grid.z > 0) {
    cudaLaunchConfig_t config{};
    config.gridDim = grid;
    config.blockDim = dim3(Body::kThreads);
    config.stream = queue.stream;
    check(cudaLaunchKernelEx(&config, run_block<Body>, body), "cudaLaunchKernelEx");
  }
}

__host__ __device__ inline uint32_t blocks_for(int64_t count, int64_t per_block) {
  return static_cast<uint32_t>((count + per_block - 1) / per_block);
}

template <class Body>
struct EachIndex {
  static constexpr int kThreads = 256;
  Body body;
  uint32_t count;

  __device__ void operator()() const {
    const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
    if (index < count) {
      body(index);
    }
  }
};

/// Runs `body(index)` for each index below `count`, which is less than 2^31.
template <class Body>
void launch_each(const Queue& queue, int64_t count, const Body& body) {
  launch(queue, dim3(blocks_for(count, EachIndex<Body>::kThreads)),
         EachIndex<Body>{body, static_cast<uint32_t>(count)});
}

/// Fails the run when it next waits. The kernel goes on, and must stay within its memory.
__device__ inline void report(const FaultReporter& reporter, int64_t first, int64_t second) {
  if (atomicCAS(&reporter.fault->site, 0U, reporter.site) == 0U) {
    reporter.fault->first = first;
    reporter.fault->second = second;
  }
}

}  // namespace tiercel::cuda
