// Pools over at most three axes, in either layout.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/kernels/queue.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

enum class PoolKind { kMaximum, kMean, kMeanWithPads, kNorm };

/// As the engine's WindowAxis.
struct PoolAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};

inline constexpr int kPoolAxes = 3;

/// Over float32 or float16 of the shape [outer, axes..., inner]. With channels first, they count
/// among `outer`, and `inner` is 1.
struct Pool {
  PoolKind kind;
  /// Of a norm.
  double order;
  DType dtype;
  const void* input;
  void* output;
  int64_t outer;
  PoolAxis axes[kPoolAxes];
  int64_t inner;
};

/// May be 0.
int64_t pool_scratch_bytes(const Queue& queue, const Pool& pool);
void launch_pool(const Queue& queue, const Pool& pool, void* scratch);

/// LRN over float32 or float16 of the shape [outer, channels, inner].
struct LocalResponse {
  DType dtype;
  const void* input;
  void* output;
  int64_t outer;
  int64_t channels;
  int64_t inner;
  int64_t size;
  /// Divided by `size` already.
  float alpha;
  float beta;
  float bias;
};

void launch_local_response(const Queue& queue, const LocalResponse& response);

}  // namespace tiercel::cuda
