// The border between the engine and its CUDA library, which is loaded when a GPU is first named.
// The library holds a copy of the layers up to `ops`, so both must be built from the same sources.
#pragma once

#include <memory>

#include "tensor/memory.h"
#include "tiercel/device.h"

namespace tiercel {

class Backend;

struct GpuOptions {
  bool allow_tf32 = false;
  /// Whether runs are timed, for the Backend's DeviceCounters.
  bool profiled = false;
};

/// One GPU. It lives as long as the process, and any thread may use it.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual const DeviceInfo& info() const = 0;

  /// For the tensors that callers hold. Its copies follow the work on CUDA's default stream.
  virtual Memory& tensor_memory() = 0;

  /// Throws unless `address` lies in this GPU's memory.
  virtual void check_address(const void* address) const = 0;

  /// Waits for all work on the GPU, that of other libraries too.
  virtual void synchronize() = 0;

  virtual std::shared_ptr<Backend> make_backend(const GpuOptions& options) = 0;
};

class GpuLibrary {
 public:
  virtual ~GpuLibrary() = default;

  /// Both throw kDevice if the driver or a library is missing or does not match.
  virtual int count() = 0;
  virtual Gpu& gpu(int index) = 0;
};

/// Throws kDevice if the library cannot be loaded. A later call tries again.
GpuLibrary& gpu_library();

/// Throws kDevice if `device`, which must not be the CPU, cannot be used.
Gpu& gpu_of(const Device& device);

/// Where the tensors on `device` live.
Memory& memory_of(const Device& device);

}  // namespace tiercel

// All that the library exports.
extern "C" {
/// The version and a digest of the headers that it was built with.
TIERCEL_API const char* tiercel_cuda_build();
TIERCEL_API tiercel::GpuLibrary* tiercel_cuda_library();
}
