// PTX's mma.m16n8k16 for float16, from the manual's formulas for where each element lies.
#include "cuda/kernels/tensor_core.cuh"

#include "mock_cuda/device_code.h"

namespace tiercel::cuda {
namespace {

/// A lane's elements a0 to a7 and b0 to b3, from the low half of the first word on.
struct Fragments {
  std::array<__half, 8> a;
  std::array<__half, 4> b;
};

struct Matrices {
  std::array<std::array<float, 16>, 16> a;
  std::array<std::array<float, 8>, 16> b;
};

Matrices assemble(const mock::WarpValues& values) {
  Matrices matrices{};
  for (unsigned lane = 0; lane < 32; ++lane) {
    const auto fragments = mock::value_of_lane<Fragments>(values, lane);
    const unsigned group = lane >> 2U;
    const unsigned member = lane % 4;
    for (unsigned i = 0; i < 8; ++i) {
      const unsigned row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
      const unsigned column = member * 2 + (i & 1U) + (i >= 4 ? 8 : 0);
      matrices.a[row][column] = __half2float(fragments.a[i]);
    }
    for (unsigned i = 0; i < 4; ++i) {
      const unsigned row = member * 2 + (i & 1U) + (i >= 2 ? 8 : 0);
      matrices.b[row][group] = __half2float(fragments.b[i]);
    }
  }
  return matrices;
}

}  // namespace

// NOLINTNEXTLINE(modernize-avoid-c-arrays): the registers of a kernel.
void multiply_fragments(float (&sums)[4], const uint32_t (&left)[4], const uint32_t (&right)[2]) {
  const std::array words{left[0], left[1], left[2], left[3], right[0], right[1]};
  const mock::WarpValues& values = mock::exchange_in_warp(words.data(), sizeof(words));
  // All lanes see the same matrices, so only the first has to put them together.
  static mock::WarpValues assembled{};
  static Matrices matrices{};
  if (std::memcmp(&assembled, &values, sizeof(values)) != 0) {
    assembled = values;
    matrices = assemble(values);
  }
  const unsigned lane = threadIdx.x % 32;
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = (lane >> 2U) + (i >= 2 ? 8 : 0);
    const unsigned column = lane % 4 * 2 + (i & 1U);
    for (unsigned k = 0; k < 16; ++k) {
      sums[i] += matrices.a[row][k] * matrices.b[k][column];
    }
  }
}

}  // namespace tiercel::cuda
