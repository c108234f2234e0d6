// Finds a table of microkernels that is kept apart from `Microkernels`.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace tiercel {

/// In the order of the functions below.
inline constexpr std::array<std::string_view, 5> kInstructionSets{"avx512", "avx2", "sse4", "neon",
                                                                  "generic"};

}  // namespace tiercel

/// The function of this name in the namespace of the instruction set of `kernels`.
#define TIERCEL_FOR_TARGET_OF(kernels, function)                                       \
  std::array<decltype(HWY_CHOOSE_FALLBACK(function)), kInstructionSets.size()>{        \
      HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_SSE4(function), \
      HWY_CHOOSE_NEON(function), HWY_CHOOSE_FALLBACK(function)}                        \
      .at(std::ranges::find(kInstructionSets, (kernels).name) - kInstructionSets.begin())
