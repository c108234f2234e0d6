// What the host hands to every kernel's launcher. The headers of this folder are plain data and
// functions, so that nvcc never has to read the engine's.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace tiercel::cuda {

struct Queue {
  cudaStream_t stream;
  int multiprocessors;
};

/// The first thing that a kernel found wrong with its data. It lies in pinned host memory.
struct Fault {
  /// 0 while nothing is wrong.
  uint32_t site;
  int64_t first;
  int64_t second;
};

struct FaultReporter {
  Fault* fault;
  uint32_t site;
};

}  // namespace tiercel::cuda
