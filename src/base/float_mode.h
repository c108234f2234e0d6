// The thread's floating-point control register. Whatever a caller has set there, the engine
// computes in its own mode, and gives the caller's back.
#pragma once

#include <cstdint>

namespace tiercel {

#if defined(__x86_64__)

/// MXCSR. Both named modes round to nearest, and trap nothing.
enum class FloatMode : uint32_t { kStandard = 0x1F80, kFlushDenormals = 0x9FC0 };

inline FloatMode float_mode() {
  constexpr uint32_t kRaisedFlags = 0x3F;
  return FloatMode{__builtin_ia32_stmxcsr() & ~kRaisedFlags};
}

inline void set_float_mode(FloatMode mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }

#elif defined(__aarch64__)

/// FPCR. Both named modes round to nearest, and trap nothing.
enum class FloatMode : uint64_t { kStandard = 0, kFlushDenormals = 1 << 24 };

inline FloatMode float_mode() {
  FloatMode mode{};
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

inline void set_float_mode(FloatMode mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }

#else
#error "Tiercel is for x86-64 and 64-bit Arm"
#endif

/// Puts the thread in `mode` while it lives.
class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode mode) : before_(float_mode()), differs_(mode != before_) {
    if (differs_) {
      set_float_mode(mode);
    }
  }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;

  ~FloatModeScope() {
    if (differs_) {
      set_float_mode(before_);
    }
  }

 private:
  FloatMode before_;
  bool differs_;
};

}  // namespace tiercel
