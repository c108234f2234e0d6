// Keeps a stream waiting for a moment, so that the host can queue work ahead of the GPU.
#pragma once

#include "cuda/kernels/queue.h"

namespace tiercel::cuda {

void launch_pause(const Queue& queue);

}  // namespace tiercel::cuda
