// What the engine finds when it loads the library: the GPUs, once the driver is known to fit.
#include "cuda/cublas/library.h"

#include <map>
#include <mutex>

#include "base/error.h"
#include "build_identity.h"
#include "cuda/backend.h"
#include "cuda/cudnn/installation.h"
#include "cuda/memory.h"
#include "cuda/status.h"

namespace tiercel::cuda {
namespace {

/// Turing, the oldest that CUDA 13 supports.
constexpr int kOldestArchitecture = 75;

void check_driver() {
  int version = 0;
  check(cudaDriverGetVersion(&version), "cudaDriverGetVersion");
  if (version == 0) {
    fail(ErrorCode::kDevice, "no NVIDIA driver is installed: libcuda.so.1 cannot be loaded");
  }
  if (version / 1000 < CUDART_VERSION / 1000) {
    fail(ErrorCode::kDevice, "expected an NVIDIA driver for CUDA {} or later, found one for {}.{}",
         CUDART_VERSION / 1000, version / 1000, version % 1000 / 10);
  }
}

class CudaGpu final : public Gpu {
 public:
  CudaGpu(int index, const cudaDeviceProp& properties)
      : context_{index, properties.major * 10 + properties.minor, properties.multiProcessorCount},
        info_{{DeviceKind::kCuda, index},
              properties.name,
              fmt::format("sm_{}", context_.architecture),
              static_cast<int64_t>(properties.totalGlobalMem)},
        memory_(context_) {
    if (context_.architecture < kOldestArchitecture) {
      fail(ErrorCode::kDevice, "expected a GPU of sm_{} or later, found the {}, of {}",
           kOldestArchitecture, info_.name, info_.architecture);
    }
  }

  const DeviceInfo& info() const override { return info_; }
  Memory& tensor_memory() override { return memory_; }

  void check_address(const void* address) const override {
    const DeviceScope scope(context_);
    cudaPointerAttributes found{};
    check(cudaPointerGetAttributes(&found, address), "cudaPointerGetAttributes");
    const bool is_here = found.type == cudaMemoryTypeDevice && found.device == context_.index;
    if (!is_here && found.type != cudaMemoryTypeManaged) {
      fail(ErrorCode::kInvalidArgument, "expected an address on 'cuda:{}', found {}, which is {}",
           context_.index, address,
           found.type == cudaMemoryTypeDevice ? fmt::format("on 'cuda:{}'", found.device)
                                              : "on no GPU");
    }
  }

  void synchronize() override {
    const DeviceScope scope(context_);
    const std::lock_guard lock(context_.recording);
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

  std::shared_ptr<Backend> make_backend(const GpuOptions& options) override {
    return cuda::make_backend(context_, options);
  }

 private:
  const Context context_;
  const DeviceInfo info_;
  TensorMemory memory_;
};

class CudaLibrary final : public GpuLibrary {
 public:
  int count() override {
    check_driver();
    check_cudnn();
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorNoDevice) {
      disregard(status);
      fail(ErrorCode::kDevice, "the NVIDIA driver finds no GPU");
    }
    check(status, "cudaGetDeviceCount");
    return count;
  }

  Gpu& gpu(int index) override {
    const std::lock_guard lock(mutex_);
    if (const auto known = gpus_.find(index); known != gpus_.end()) {
      return known->second;
    }
    if (const int found = count(); index < 0 || index >= found) {
      fail(ErrorCode::kDevice, "expected the index of one of {} GPUs, found {}", found, index);
    }
    check_cublas_version();
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
    return gpus_.try_emplace(index, index, properties).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<int, CudaGpu> gpus_;
};

}  // namespace
}  // namespace tiercel::cuda

const char* tiercel_cuda_build() { return kBuildIdentity; }

tiercel::GpuLibrary* tiercel_cuda_library() {
  // Never destroyed, because a caller's global tensors may be freed after our statics are.
  static tiercel::GpuLibrary* const library = new tiercel::cuda::CudaLibrary;
  return library;
}
