// cuBLASLt itself: its version, its errors and its handles.
#pragma once

#include <cublasLt.h>

#include "cuda/context.h"

namespace tiercel::cuda {

/// Throws if the cuBLASLt that was loaded is not one that this library can use.
void check_cublas_version();

/// Throws kOutOfMemory or kDevice.
void check(cublasStatus_t status, const char* call);

/// The handle that all threads share for this GPU, which must be the current one.
cublasLtHandle_t cublas_handle(const Context& context);

}  // namespace tiercel::cuda
