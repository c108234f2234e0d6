#include "cuda/cublas/library.h"

#include <map>
#include <mutex>

#include "base/error.h"
#include "cuda/status.h"

namespace tiercel::cuda {

// Every release of one major version has all that is called here.
void check_cublas_version() {
  const size_t version = cublasLtGetVersion();
  if (version / 10000 != CUBLAS_VER_MAJOR) {
    fail(ErrorCode::kDevice, "expected cuBLASLt {}, found {}.{}.{}", CUBLAS_VER_MAJOR,
         version / 10000, version / 100 % 100, version % 100);
  }
}

void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    cudaGetLastError();  // What the library met must not fail the next call too.
    fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
         "cuBLASLt failed in {}: {}", call, cublasLtGetStatusName(status));
  }
}

// None is ever destroyed: that waits for the whole GPU, which spoils other threads' recordings.
cublasLtHandle_t cublas_handle(const Context& context) {
  static std::mutex mutex;
  static auto* const handles = new std::map<int, cublasLtHandle_t>;
  const std::lock_guard lock(mutex);
  if (!handles->contains(context.index)) {
    cublasLtHandle_t handle = nullptr;
    check(cublasLtCreate(&handle), "cublasLtCreate");
    handles->emplace(context.index, handle);
  }
  return handles->at(context.index);
}

}  // namespace tiercel::cuda
