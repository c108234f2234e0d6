#include "cuda/context.h"

#include "base/error.h"
#include "cuda/status.h"

namespace tiercel::cuda {
namespace {

template <class Function>
Function* find_in_driver(const char* name) {
  void* function = nullptr;
  cudaDriverEntryPointQueryResult result{};
  check(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION / 1000 * 1000,
                                         cudaEnableDefault, &result),
        "cudaGetDriverEntryPointByVersion");
  if (result != cudaDriverEntryPointSuccess) {
    fail(ErrorCode::kDevice, "the NVIDIA driver has no {}", name);
  }
  return reinterpret_cast<Function*>(function);
}

// The runtime cannot tell a thread that uses GPU 0 from one that uses none, and going "back" to
// GPU 0 would take hundreds of megabytes there. So the driver is asked.
struct Driver {
  decltype(cuCtxGetCurrent)* get_current =
      find_in_driver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(cuCtxSetCurrent)* set_current =
      find_in_driver<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

}  // namespace

DeviceScope::DeviceScope(const Context& context) {
  if (const CUresult status = driver().get_current(&previous_); status != CUDA_SUCCESS) {
    fail(ErrorCode::kDevice, "the GPU failed in cuCtxGetCurrent with the code {}",
         static_cast<int>(status));
  }
  check(cudaSetDevice(context.index), "cudaSetDevice");
}

// It fails only if the program has destroyed that context meanwhile.
DeviceScope::~DeviceScope() { driver().set_current(previous_); }

}  // namespace tiercel::cuda
