// The Backend of one Session on one GPU.
#pragma once

#include <memory>

#include "cuda/context.h"
#include "tensor/gpu_library.h"

namespace tiercel::cuda {

/// It has DeviceCounters too.
std::shared_ptr<Backend> make_backend(const Context& context, const GpuOptions& options);

}  // namespace tiercel::cuda
