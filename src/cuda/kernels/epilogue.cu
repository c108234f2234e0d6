#include "cuda/kernels/divisor.h"
#include "cuda/kernels/epilogue.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"

namespace tiercel::cuda {
namespace {

/// Each thread takes `kCount` columns of one row.
template <class T, int kCount>
struct Finish {
  Epilogue job;
  Divisor packs_per_row;

  __device__ void operator()(uint32_t index) const {
    const uint32_t first = index * kCount;
    const uint32_t column = packs_per_row.split(index) * kCount;
    Pack<T, kCount> values = load_pack<kCount>(static_cast<const T*>(job.sums) + first);
    Pack<T, kCount> addends{};
    if (job.addend != nullptr) {
      addends = load_pack<kCount>(static_cast<const T*>(job.addend) + first);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      float value = to_float(values.items[i]);
      value *= job.scale != nullptr ? job.scale[column + i] : 1;
      value += job.bias != nullptr ? job.bias[column + i] : 0;
      values.items[i] =
          from_float<T>(activated(job.activation, value + to_float(addends.items[i])));
    }
    store_pack(static_cast<T*>(job.output) + first, values);
  }
};

template <class T, int kCount>
void launch_packs(const Queue& queue, const Epilogue& epilogue) {
  const int64_t packs = epilogue.columns / kCount;
  launch_each(queue, epilogue.rows * packs, Finish<T, kCount>{epilogue, Divisor(packs)});
}

}  // namespace

void launch_epilogue(const Queue& queue, const Epilogue& epilogue) {
  with_stored_float(epilogue.dtype, [&]<class T>(T) {
    if (epilogue.columns % kWidest<T> == 0) {
      launch_packs<T, kWidest<T>>(queue, epilogue);
    } else {
      launch_packs<T, 1>(queue, epilogue);
    }
  });
}

}  // namespace tiercel::cuda
