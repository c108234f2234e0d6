#include "cuda/kernels/any_number.cuh"
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/epilogue.h"
#include "cuda/kernels/launch.cuh"

namespace tiercel::cuda {
namespace {

/// Each thread takes `kCount` columns of one row. This may follow every layer of a network, and a
/// small layer's time is that of its loads, so all of them start before the first is used.
template <class T, int kCount>
struct Finish {
  Epilogue job;
  Divisor packs_per_row;

  __device__ static Floats<kCount> load_columns(const float* numbers, uint32_t column,
                                                float absent) {
    Floats<kCount> floats;
#pragma unroll
    for (float& item : floats.items) {
      item = absent;
    }
    return numbers != nullptr ? widen_run<kCount>(numbers + column) : floats;
  }

  __device__ void operator()(uint32_t index) const {
    const uint32_t first = index * kCount;
    const uint32_t column = packs_per_row.split(index) * kCount;
    const Pack<T, kCount> sums = load_pack<kCount>(static_cast<const T*>(job.sums) + first);
    const Floats<kCount> scales = load_columns(job.scale, column, 1);
    const Floats<kCount> biases = load_columns(job.bias, column, 0);
    Pack<T, kCount> addends{};
    if (job.addend != nullptr) {
      addends = load_pack<kCount>(static_cast<const T*>(job.addend) + first);
    }
    Floats<kCount> values;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values.items[i] =
          to_float(sums.items[i]) * scales.items[i] + biases.items[i] + to_float(addends.items[i]);
    }
    activate(values);
    narrow_run(static_cast<T*>(job.output) + first, values);
  }

  /// A clamp, which is the usual kind, does not jump over the others' code for each element.
  __device__ void activate(Floats<kCount>& values) const {
    if (job.activation.kind == ActivationKind::kClamp) {
#pragma unroll
      for (float& value : values.items) {
        value = clamped(value, job.activation.alpha, job.activation.beta);
      }
      return;
    }
#pragma unroll
    for (float& value : values.items) {
      value = activated(job.activation, value);
    }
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
