// Chooses the Highway targets to compile, and lets each family of microkernels fill in its part of
// a table. Include this before any header of Highway.
#pragma once

#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))

#include <cstdint>

#include "microkernels/microkernels.h"

namespace tiercel {

enum class Target { kAvx512, kAvx2, kSse4, kNeon, kGeneric };

void install_depthwise(Target target, Microkernels& table);
void install_elementwise(Target target, Microkernels& table);
void install_gemm(Target target, Microkernels& table);
void install_narrow_gemm(Target target, Microkernels& table);
void install_pixels(Target target, Microkernels& table);
void install_pool(Target target, Microkernels& table);
void install_rescale(Target target, Microkernels& table);
void install_winograd(Target target, Microkernels& table);

}  // namespace tiercel

/// Defines one of the functions above, to call its namesake in the target's own namespace.
#define TIERCEL_DEFINE_INSTALLER(name)                                       \
  void name(Target target, Microkernels& table) {                            \
    const std::array<void (*)(Microkernels&), 5> by_target{                  \
        HWY_CHOOSE_AVX3(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_SSE4(name), \
        HWY_CHOOSE_NEON(name), HWY_CHOOSE_FALLBACK(name)};                   \
    by_target.at(static_cast<size_t>(target))(table);                        \
  }
