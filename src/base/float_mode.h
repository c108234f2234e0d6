// The thread's floating-point control register. Whatever a caller has set there, the engine
// computes in its own mode, and gives the caller's back.
#pragma once

#include <cstdint>

namespace tiercel {

#if defined(__x86_64__)

/// MXCSR. Both named modes round to nearest, and trap nothing.
enum class FloatMode : uint32_t { kStandard = 0x1F80, kFlushDenormals = 0x9FC0 };

/// The register also records which exceptions have occurred, which is no part of the mode.
inline constexpr uint32_t kRaisedFlags = 0x3F;

inline uint32_t float_register() { return __builtin_ia32_stmxcsr(); }
inline void set_float_register(uint32_t bits) { __builtin_ia32_ldmxcsr(bits); }

#elif defined(__aarch64__)

/// FPCR. Both named modes round to nearest, and trap nothing.
enum class FloatMode : uint32_t { kStandard = 0, kFlushDenormals = 1 << 24 };

inline constexpr uint32_t kRaisedFlags = 0;

inline uint32_t float_register() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return static_cast<uint32_t>(bits);
}

inline void set_float_register(uint32_t bits) {
  asm volatile("msr fpcr, %0" : : "r"(uint64_t{bits}));
}

#else
#error "Tiercel is for x86-64 and 64-bit Arm"
#endif

inline FloatMode float_mode() { return FloatMode{float_register() & ~kRaisedFlags}; }

/// Puts the thread in `mode` while it lives.
class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode mode) : before_(float_register()) {
    const uint32_t wanted = static_cast<uint32_t>(mode) | (before_ & kRaisedFlags);
    differs_ = wanted != before_;
    if (differs_) {
      set_float_register(wanted);
    }
  }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;

  ~FloatModeScope() {
    if (differs_) {
      set_float_register(before_);
    }
  }

 private:
  uint32_t before_;
  bool differs_;
};

}  // namespace tiercel
