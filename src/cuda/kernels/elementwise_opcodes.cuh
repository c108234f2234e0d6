// What each opcode of an elementwise program computes. An opcode is chosen once for all the lanes
// of a thread. Results pass between instructions as words, so the compiler cannot fuse the product
// of one into the sum of the next.
#pragma once

#include <type_traits>

#include "cuda/kernels/elementwise.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"

namespace tiercel::cuda::elementwise {

template <class Word, int kLanes>
struct Operands {
  /// The result replaces it.
  Pack<Word, kLanes> x;
  Pack<Word, kLanes> y;
  Pack<Word, kLanes> z;

  /// Applies a function of the first one, two or three operands, which it reads as T.
  template <class T, class Function>
  __device__ __forceinline__ void map(const Function& function) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if constexpr (std::is_invocable_v<Function, T>) {
        x.items[i] = word_of(function(as<T>(x.items[i])));
      } else if constexpr (std::is_invocable_v<Function, T, T>) {
        x.items[i] = word_of(function(as<T>(x.items[i]), as<T>(y.items[i])));
      } else {
        x.items[i] = word_of(function(as<T>(x.items[i]), as<T>(y.items[i]), as<T>(z.items[i])));
      }
    }
  }

  template <class Function>
  __device__ __forceinline__ void floats(const Function& function) {
    map<float>(function);
  }

  template <class Function>
  __device__ __forceinline__ void words(const Function& function) {
    map<Word>(function);
  }

  template <class T>
  __device__ static T as(Word word) {
    if constexpr (std::is_same_v<T, float>) {
      return __uint_as_float(static_cast<uint32_t>(word));
    } else if constexpr (std::is_same_v<T, double>) {
      return __longlong_as_double(static_cast<int64_t>(word));
    } else {
      return static_cast<T>(word);
    }
  }

  template <class T>
  __device__ static Word word_of(T value) {
    if constexpr (std::is_same_v<T, float>) {
      return __float_as_uint(value);
    } else if constexpr (std::is_same_v<T, double>) {
      return __double_as_longlong(value);
    } else {
      return static_cast<Word>(value);
    }
  }
};

__device__ inline float rounded_to_bfloat16(float x) {
  const uint32_t bits = __float_as_uint(x);
  const uint32_t raised = isnan(x) ? bits | 0x400000U : bits + 0x7FFFU + ((bits >> 16U) & 1U);
  return __uint_as_float(raised & 0xFFFF0000U);
}

__device__ inline float rounded_to_odd(double exact) {
  const auto nearest = static_cast<float>(exact);
  const double excess = fabs(static_cast<double>(nearest)) - fabs(exact);
  if (excess > 0 || excess < 0) {
    return __uint_as_float((__float_as_uint(nearest) - (excess > 0 ? 1U : 0U)) | 1U);
  }
  return nearest;
}

/// As `convert`: what an int64 or a uint64 cannot hold saturates, and NaN becomes 0.
template <class Float, class Word>
__device__ Word truncated(Float x, Word lowest, Word highest) {
  constexpr Float kLimit = 0x1p63;
  if (x > -kLimit && x < kLimit) {
    return static_cast<Word>(static_cast<int64_t>(x));
  }
  if constexpr (sizeof(Word) == sizeof(uint64_t)) {
    if (highest == ~Word{0} && x > 0 && x < 2 * kLimit) {
      return static_cast<Word>(x);
    }
  }
  return isnan(x) ? 0 : (x > 0 ? highest : lowest);
}

__device__ inline float gelu(float x) { return x / 2 * erfcf(x * -0.70710678F); }

/// 1 + tanh(t) is 2 sigmoid(2t), which does not cancel where t is negative.
__device__ inline float tanh_gelu(float x) {
  return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
}

/// x * tanh(softplus(x)), with one exponential. Beyond 20 the factor rounds to 1.
__device__ inline float mish(float x) {
  const float power = expf(x);
  const float numerator = power * (power + 2);
  return x > 20 ? x : x * (numerator / (numerator + 2));
}

/// CUDA's pow may miss a whole result by two last places, which a cast to an integer would show.
__device__ inline double power_of_doubles(double base, double exponent) {
  const double power = pow(base, exponent);
  const double whole = rint(power);
  return fabs(power - whole) <= 0x1p-51 * fabs(whole) ? whole : power;
}

__device__ inline uint64_t power_of_integers(int64_t base, int64_t exponent) {
  uint64_t power = exponent >= 0 || base == 1 || base == -1 ? 1 : 0;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1U) {
    if ((rest & 1U) != 0) {
      power *= square;
    }
    square *= square;
  }
  return power;
}

template <class Lanes>
__device__ __forceinline__ void compute_arithmetic(Opcode opcode, Lanes& lanes) {
  switch (opcode) {
    case Opcode::kAdd:
      return lanes.floats([](float x, float y) { return x + y; });
    case Opcode::kSubtract:
      return lanes.floats([](float x, float y) { return x - y; });
    case Opcode::kMultiply:
      return lanes.floats([](float x, float y) { return x * y; });
    case Opcode::kDivide:
      return lanes.floats([](float x, float y) { return x / y; });
    case Opcode::kMax:
      return lanes.floats([](float x, float y) { return x > y || isnan(x) ? x : y; });
    case Opcode::kMin:
      return lanes.floats([](float x, float y) { return x < y || isnan(x) ? x : y; });
    case Opcode::kEqual:
      return lanes.floats([](float x, float y) { return x == y; });
    case Opcode::kLess:
      return lanes.floats([](float x, float y) { return x < y; });
    case Opcode::kLessOrEqual:
      return lanes.floats([](float x, float y) { return x <= y; });
    case Opcode::kLeakyRelu:
      return lanes.floats([](float x, float y) { return x < 0 ? x * y : x; });
    case Opcode::kHardSwish:
      return lanes.floats([](float x) { return x * (clamped(x + 3, 0, 6) * (1.0F / 6)); });
    case Opcode::kRound:
      return lanes.floats([](float x) { return rintf(x); });
    case Opcode::kFloor:
      return lanes.floats([](float x) { return floorf(x); });
    case Opcode::kCeil:
      return lanes.floats([](float x) { return ceilf(x); });
    case Opcode::kRoundToFloat16:
      return lanes.floats([](float x) { return to_float(from_float<__half>(x)); });
    default:
      return lanes.floats([](float x) { return rounded_to_bfloat16(x); });
  }
}

template <class Word, int kLanes>
__device__ __forceinline__ void compute_bits(Opcode opcode, Operands<Word, kLanes>& lanes) {
  using Signed = std::make_signed_t<Word>;
  switch (opcode) {
    case Opcode::kSelect:
      return lanes.words([](Word x, Word y, Word z) { return x != 0 ? y : z; });
    case Opcode::kAddIntegers:
      return lanes.words([](Word x, Word y) { return x + y; });
    case Opcode::kSubtractIntegers:
      return lanes.words([](Word x, Word y) { return x - y; });
    case Opcode::kMultiplyIntegers:
      return lanes.words([](Word x, Word y) { return x * y; });
    case Opcode::kLessIntegers:
      return lanes.template map<Signed>([](Signed x, Signed y) { return x < y; });
    case Opcode::kEqualBits:
      return lanes.words([](Word x, Word y) { return x == y; });
    case Opcode::kAnd:
      return lanes.words([](Word x, Word y) { return x & y; });
    case Opcode::kOr:
      return lanes.words([](Word x, Word y) { return x | y; });
    case Opcode::kXor:
      return lanes.words([](Word x, Word y) { return x ^ y; });
    case Opcode::kExtendSign:
      return lanes.words([](Word x, Word bits) {
        const Word spare = 8 * sizeof(Word) - bits;
        return static_cast<Signed>(x << spare) >> spare;
      });
    case Opcode::kIntegerToFloat:
      return lanes.template map<Signed>([](Signed x) { return static_cast<float>(x); });
    case Opcode::kFloatToInteger:
      return lanes.words([](Word x, Word lowest, Word highest) {
        return truncated(__uint_as_float(static_cast<uint32_t>(x)), lowest, highest);
      });
    case Opcode::kSaturate:
      return lanes.floats([](float x, float low, float high) {
        return static_cast<int32_t>(x > low ? (x < high ? x : high) : low);
      });
    default:
      return;
  }
}

template <class Lanes>
__device__ __forceinline__ void compute_function(Opcode opcode, Lanes& lanes) {
  switch (opcode) {
    case Opcode::kSqrt:
      return lanes.floats([](float x) { return sqrtf(x); });
    case Opcode::kExp:
      return lanes.floats([](float x) { return expf(x); });
    case Opcode::kExpMinusOne:
      return lanes.floats([](float x) { return expm1f(x); });
    case Opcode::kLogOfOnePlus:
      return lanes.floats([](float x) { return log1pf(x); });
    case Opcode::kLog:
      return lanes.floats([](float x) { return logf(x); });
    case Opcode::kTanh:
      return lanes.floats([](float x) { return tanhf(x); });
    case Opcode::kErf:
      return lanes.floats([](float x) { return erff(x); });
    case Opcode::kSigmoid:
      return lanes.floats([](float x) { return sigmoid(x); });
    case Opcode::kSwish:
      return lanes.floats([](float x, float y) { return x * sigmoid(x * y); });
    case Opcode::kGelu:
      return lanes.floats([](float x) { return gelu(x); });
    case Opcode::kTanhGelu:
      return lanes.floats([](float x) { return tanh_gelu(x); });
    case Opcode::kSoftplus:
      return lanes.floats([](float x) { return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x))); });
    default:
      return lanes.floats([](float x) { return mish(x); });
  }
}

using GeneralOperands = Operands<uint64_t, 1>;

__device__ inline float rare_function(Opcode opcode, float x, float y) {
  switch (opcode) {
    case Opcode::kSin:
      return sinf(x);
    case Opcode::kCos:
      return cosf(x);
    case Opcode::kTan:
      return tanf(x);
    case Opcode::kAsin:
      return asinf(x);
    case Opcode::kAcos:
      return acosf(x);
    case Opcode::kAtan:
      return atanf(x);
    case Opcode::kSinh:
      return sinhf(x);
    case Opcode::kCosh:
      return coshf(x);
    case Opcode::kAsinh:
      return asinhf(x);
    case Opcode::kAcosh:
      return acoshf(x);
    case Opcode::kAtanh:
      return atanhf(x);
    default:
      return fmodf(x, y);
  }
}

__device__ __forceinline__ void compute_wide(Opcode opcode, GeneralOperands& lanes) {
  switch (opcode) {
    case Opcode::kShiftLeft:
      return lanes.words([](uint64_t x, uint64_t by) { return by < 64 ? x << by : 0; });
    case Opcode::kShiftRight:
      return lanes.words(
          [](uint64_t x, uint64_t by) { return static_cast<int64_t>(x) >> (by < 64 ? by : 63); });
    case Opcode::kShiftRightUnsigned:
      return lanes.words([](uint64_t x, uint64_t by) { return by < 64 ? x >> by : 0; });
    case Opcode::kPowerOfIntegers:
      return lanes.map<int64_t>([](int64_t x, int64_t y) { return power_of_integers(x, y); });
    case Opcode::kPowerOfDoubles:
      return lanes.map<double>([](double x, double y) { return power_of_doubles(x, y); });
    case Opcode::kUnsignedToFloat:
      return lanes.words([](uint64_t x) { return static_cast<float>(x); });
    case Opcode::kFloatToDouble:
      return lanes.floats([](float x) { return static_cast<double>(x); });
    case Opcode::kIntegerToDouble:
      return lanes.map<int64_t>([](int64_t x) { return static_cast<double>(x); });
    case Opcode::kUnsignedToDouble:
      return lanes.words([](uint64_t x) { return static_cast<double>(x); });
    case Opcode::kDoubleToFloat:
      return lanes.map<double>([](double x) { return static_cast<float>(x); });
    case Opcode::kDoubleToOddFloat:
      return lanes.map<double>([](double x) { return rounded_to_odd(x); });
    default:
      return lanes.words([](uint64_t x, uint64_t lowest, uint64_t highest) {
        return truncated(GeneralOperands::as<double>(x), lowest, highest);
      });
  }
}

/// It divides magnitudes, so the lowest integer over -1 wraps as it should.
__device__ inline uint64_t divided(Opcode opcode, uint64_t x, uint64_t y,
                                   const FaultReporter& reporter) {
  const bool is_unsigned =
      opcode == Opcode::kDivideUnsigned || opcode == Opcode::kRemainderOfUnsigned;
  if (y == 0) {
    report(reporter, static_cast<int64_t>(x), is_unsigned ? 1 : 0);
    return 0;
  }
  const bool x_is_negative = !is_unsigned && static_cast<int64_t>(x) < 0;
  const bool y_is_negative = !is_unsigned && static_cast<int64_t>(y) < 0;
  const uint64_t magnitude = (x_is_negative ? 0 - x : x) / (y_is_negative ? 0 - y : y);
  const uint64_t quotient = x_is_negative == y_is_negative ? magnitude : 0 - magnitude;
  return opcode < Opcode::kRemainderOfIntegers ? quotient : x - quotient * y;
}

template <class Lanes>
__device__ __forceinline__ void compute(Opcode opcode, Lanes& lanes,
                                        const FaultReporter& reporter) {
  if (opcode < Opcode::kMove) {
    compute_arithmetic(opcode, lanes);
  } else if (opcode < Opcode::kSqrt) {
    compute_bits(opcode, lanes);
  } else if (opcode < Opcode::kSin) {
    compute_function(opcode, lanes);
  } else if constexpr (std::is_same_v<Lanes, GeneralOperands>) {
    if (opcode < Opcode::kShiftLeft) {
      lanes.floats([&](float x, float y) { return rare_function(opcode, x, y); });
    } else if (opcode < Opcode::kDivideIntegers) {
      compute_wide(opcode, lanes);
    } else {
      lanes.words([&](uint64_t x, uint64_t y) { return divided(opcode, x, y, reporter); });
    }
  }
}

}  // namespace tiercel::cuda::elementwise
