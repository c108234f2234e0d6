// The floats that kernels store, and runs of them that move in one access. Arithmetic is float32.
#pragma once

#include <cuda_fp16.h>

#include <cmath>

#include "base/activation.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

__device__ inline float to_float(float value) { return value; }
__device__ inline float to_float(__half value) { return __half2float(value); }

template <class T>
__device__ T from_float(float value) {
  if constexpr (std::is_same_v<T, __half>) {
    return __float2half_rn(value);
  } else {
    return value;
  }
}

/// Calls `function` with a zero of float or __half, for float32 or float16.
template <class Function>
void with_stored_float(DType dtype, const Function& function) {
  if (dtype == DType::kFloat16) {
    function(__half{});
  } else {
    function(float{});
  }
}

/// Up to 16 bytes, whose address must be a multiple of their number.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T items[kCount];
};

/// How many elements the widest access moves.
template <class T>
inline constexpr int kWidest = 16 / sizeof(T);

template <int kCount, class T>
__device__ Pack<T, kCount> load_pack(const T* address) {
  return *reinterpret_cast<const Pack<T, kCount>*>(address);
}

template <int kCount, class T>
__device__ void store_pack(T* address, const Pack<T, kCount>& pack) {
  *reinterpret_cast<Pack<T, kCount>*>(address) = pack;
}

/// Unlike fminf and fmaxf, it passes NaN on.
__device__ inline float clamped(float x, float low, float high) {
  const float raised = x < low ? low : x;
  return raised > high ? high : raised;
}

__device__ inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

__device__ inline float activated(const Activation& activation, float x) {
  switch (activation.kind) {
    case ActivationKind::kClamp:
      return clamped(x, activation.alpha, activation.beta);
    case ActivationKind::kLeakyRelu:
      return x < 0 ? activation.alpha * x : x;
    case ActivationKind::kHardSigmoid:
      return clamped(activation.alpha * x + activation.beta, 0, 1);
    case ActivationKind::kHardSwish:
      return x * clamped(x / 6 + 0.5F, 0, 1);
    case ActivationKind::kSigmoid:
      return sigmoid(x);
    case ActivationKind::kSwish:
      return x * sigmoid(activation.alpha * x);
    case ActivationKind::kTanh:
      return tanhf(x);
    default:
      return expf(x);
  }
}

}  // namespace tiercel::cuda
