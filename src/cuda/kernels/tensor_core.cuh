// The one instruction through which our own kernels use the tensor cores.
#pragma once

#include <cstdint>

namespace tiercel::cuda {

#ifdef __CUDACC__

/// sums[16, 8] += left[16, 16] @ right[16, 8], by a whole warp. The operands are the fragments of
/// PTX's mma.m16n8k16, with two float16 in a word.
__device__ inline void multiply_fragments(float (&sums)[4], const uint32_t (&left)[4],
                                          const uint32_t (&right)[2]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[2 * half]), "r"(left[2 * half + 1]), "r"(right[half]));
  }
#endif
}

#else

void multiply_fragments(float (&sums)[4], const uint32_t (&left)[4], const uint32_t (&right)[2]);

#endif

}  // namespace tiercel::cuda
