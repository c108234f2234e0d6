// Elements whose type is known only at launch. All threads take the same branch, which costs less
// than a kernel for each type would.
#pragma once

#include "cuda/kernels/numbers.cuh"

namespace tiercel::cuda {

/// `Wide` is double for floats, and int64_t for integers.
template <class Wide>
__device__ Wide load_wide(DType dtype, const void* values, uint32_t index) {
  if constexpr (std::is_same_v<Wide, double>) {
    if (dtype == DType::kFloat16) {
      return to_float(static_cast<const __half*>(values)[index]);
    }
    return dtype == DType::kFloat32 ? static_cast<const float*>(values)[index]
                                    : static_cast<const double*>(values)[index];
  } else {
    switch (dtype) {
      case DType::kInt64:
        return static_cast<const int64_t*>(values)[index];
      case DType::kInt32:
        return static_cast<const int32_t*>(values)[index];
      case DType::kInt8:
        return static_cast<const int8_t*>(values)[index];
      default:
        return static_cast<const uint8_t*>(values)[index];
    }
  }
}

__device__ inline void store_wide(DType dtype, void* values, uint32_t index, double value) {
  if (dtype == DType::kFloat16) {
    static_cast<__half*>(values)[index] = __double2half(value);
  } else if (dtype == DType::kFloat32) {
    static_cast<float*>(values)[index] = static_cast<float>(value);
  } else {
    static_cast<double*>(values)[index] = value;
  }
}

__device__ inline void store_wide(DType dtype, void* values, uint32_t index, int64_t value) {
  if (dtype == DType::kInt64) {
    static_cast<int64_t*>(values)[index] = value;
  } else if (dtype == DType::kInt32) {
    static_cast<int32_t*>(values)[index] = static_cast<int32_t>(value);
  } else {
    static_cast<uint8_t*>(values)[index] =
        static_cast<uint8_t>(dtype == DType::kBool && value != 0 ? 1 : value);
  }
}

/// Integers wrap.
template <class Wide>
__device__ Wide add_or_multiply(bool multiplies, Wide a, Wide b) {
  using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
  const auto first = static_cast<Wrapping>(a);
  const auto second = static_cast<Wrapping>(b);
  return static_cast<Wide>(multiplies ? first * second : first + second);
}

template <int kCount>
struct Floats {
  float items[kCount];
};

template <int kCount, class T>
__device__ Floats<kCount> widen_run(const T* first) {
  constexpr int kStep = kCount < kWidest<T> ? kCount : kWidest<T>;
  Floats<kCount> floats;
#pragma unroll
  for (int at = 0; at < kCount; at += kStep) {
    const Pack<T, kStep> pack = load_pack<kStep>(first + at);
#pragma unroll
    for (int i = 0; i < kStep; ++i) {
      floats.items[at + i] = to_float(pack.items[i]);
    }
  }
  return floats;
}

template <int kCount, class T>
__device__ void narrow_run(T* first, const Floats<kCount>& floats) {
  constexpr int kStep = kCount < kWidest<T> ? kCount : kWidest<T>;
#pragma unroll
  for (int at = 0; at < kCount; at += kStep) {
    Pack<T, kStep> pack;
#pragma unroll
    for (int i = 0; i < kStep; ++i) {
      pack.items[i] = from_float<T>(floats.items[at + i]);
    }
    store_pack(first + at, pack);
  }
}

/// Of float16 or float32. `first` is a multiple of `kCount`.
template <int kCount>
__device__ Floats<kCount> load_floats(DType dtype, const void* values, uint32_t first) {
  return dtype == DType::kFloat16 ? widen_run<kCount>(static_cast<const __half*>(values) + first)
                                  : widen_run<kCount>(static_cast<const float*>(values) + first);
}

template <int kCount>
__device__ void store_floats(DType dtype, void* values, uint32_t first,
                             const Floats<kCount>& floats) {
  if (dtype == DType::kFloat16) {
    narrow_run(static_cast<__half*>(values) + first, floats);
  } else {
    narrow_run(static_cast<float*>(values) + first, floats);
  }
}

}  // namespace tiercel::cuda
