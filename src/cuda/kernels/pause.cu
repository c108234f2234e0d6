#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/pause.h"

namespace tiercel::cuda {
namespace {

struct Pause {
  static constexpr int kThreads = kWarpSize;
  unsigned nanoseconds;

  __device__ void operator()() const { __nanosleep(nanoseconds); }
};

}  // namespace

// A library takes up to about this long to queue one call.
void launch_pause(const Queue& queue) { launch(queue, dim3(1), Pause{100'000}); }

}  // namespace tiercel::cuda
