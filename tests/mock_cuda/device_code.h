// What nvcc gives a kernel, so that the same source compiles for the CPU.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

// One block runs at a time.
#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(...)

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;

namespace tiercel::mock {

using WarpValues = std::array<std::array<std::byte, 32>, 32>;

/// Waits until all 32 threads of the warp have offered their bytes, and gives those by lane.
const WarpValues& exchange_in_warp(const void* offered, size_t bytes);

template <class T>
T value_of_lane(const WarpValues& values, unsigned lane) {
  T value;
  std::memcpy(static_cast<void*>(&value), values[lane].data(), sizeof(T));
  return value;
}

/// The mock knows only whole warps.
void require_whole_warp(unsigned mask);

/// `parameters` are the kernel's, with zeros as padding.
cudaError_t launch(const cudaLaunchConfig_t& config, const void* parameters, size_t bytes,
                   std::function<void()> body);

}  // namespace tiercel::mock

template <class Body>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Body), Body body) {
  static_assert(std::is_trivially_copyable_v<Body>);
  // Outside a union, GCC 12 clears the wrong bytes after a long array of structs.
  union {
    Body copy;
  } scanned{body};
  size_t known_bytes = 0;
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&scanned);
  known_bytes = sizeof(body);
#endif
  return tiercel::mock::launch(*config, &scanned, known_bytes, [kernel, body] { kernel(body); });
}

void __syncthreads();

inline void __syncwarp(unsigned mask = 0xFFFFFFFFU) {
  tiercel::mock::require_whole_warp(mask);
  tiercel::mock::exchange_in_warp(&mask, sizeof(mask));
}

template <class T>
T __shfl_sync(unsigned mask, T value, unsigned lane, unsigned width = 32) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) >= 4);
  tiercel::mock::require_whole_warp(mask);
  const unsigned source = threadIdx.x % 32 / width * width + lane % width;
  return tiercel::mock::value_of_lane<T>(tiercel::mock::exchange_in_warp(&value, sizeof(T)),
                                         source);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned lane_mask) {
  return __shfl_sync(mask, value, (threadIdx.x % 32) ^ lane_mask);
}

// Threads take turns only where they wait, so each step is atomic as it is.
template <class T>
T atomicCAS(T* address, T expected, T desired) {
  const T old = *address;
  *address = old == expected ? desired : old;
  return old;
}

template <class T>
T atomicMax(T* address, T value) {
  const T old = *address;
  *address = std::max(old, value);
  return old;
}

inline void __nanosleep(unsigned /*nanoseconds*/) {}
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline double __longlong_as_double(int64_t bits) { return std::bit_cast<double>(bits); }
inline int64_t __double_as_longlong(double value) { return std::bit_cast<int64_t>(value); }
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }

using std::isfinite;
using std::isnan;
using std::max;
using std::min;
