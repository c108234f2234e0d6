#include "tensor/gpu_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#include "base/error.h"
#include "build_identity.h"

namespace tiercel {
namespace {

template <class Function>
Function* find_symbol(void* library, const char* name, std::string_view file) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) {
    fail(ErrorCode::kDevice, "expected Tiercel's CUDA library, but '{}' has no {}", file, name);
  }
  return reinterpret_cast<Function*>(symbol);
}

// The library is never closed, since tensors and errors may refer to its code until the very end.
GpuLibrary& load_library() {
  const char* chosen = secure_getenv("TIERCEL_CUDA_LIBRARY");
  const char* file = chosen != nullptr && *chosen != 0 ? chosen : "libtiercel_cuda.so";
  void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorCode::kDevice,
         "cannot load {}, which is built where nvcc is found and needs cuBLAS 13 and cuDNN 9: {}",
         file, dlerror());
  }
  const std::string_view build =
      find_symbol<decltype(tiercel_cuda_build)>(library, "tiercel_cuda_build", file)();
  if (build != kBuildIdentity) {
    fail(ErrorCode::kDevice, "'{}' does not match this engine: expected the build {}, found {}",
         file, kBuildIdentity, build);
  }
  return *find_symbol<decltype(tiercel_cuda_library)>(library, "tiercel_cuda_library", file)();
}

}  // namespace

GpuLibrary& gpu_library() {
  static GpuLibrary& library = load_library();
  return library;
}

Gpu& gpu_of(const Device& device) {
  try {
    return gpu_library().gpu(device.index);
  } catch (const Error& error) {
    rethrow_in(fmt::format("cannot use the device '{}'", to_string(device)), error);
  }
}

Memory& memory_of(const Device& device) {
  if (device.kind != DeviceKind::kCpu) {
    return gpu_of(device).tensor_memory();
  }
  require(device.index == 0, "expected the CPU to have the index 0, found {}", device.index);
  return host_memory();
}

}  // namespace tiercel
