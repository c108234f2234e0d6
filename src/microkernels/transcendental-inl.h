// Powers of e, logarithms, and the functions that are made of them, each for one vector. All pass
// NaN on. Highway includes this once for each target.
#if defined(TIERCEL_TRANSCENDENTAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_TRANSCENDENTAL_INL_H
#undef TIERCEL_TRANSCENDENTAL_INL_H
#else
#define TIERCEL_TRANSCENDENTAL_INL_H
#endif

#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {

using Exponents = hn::RebindToSigned<Floats>;
inline constexpr int32_t kExponentBias = 127;

/// The coefficient of the highest power comes first.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  Vector sum = splat(first);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

HWY_INLINE Vector power_of_two(hn::Vec<Exponents> biased_exponent) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(biased_exponent));
}

/// e^(kSign * x) = e^rest * 2^n, with n the integer nearest to kSign * x / ln 2.
template <int kSign = 1>
struct Power {
  Vector rest;
  /// n + `bias` in the low bits, below bits that a shift into a float's exponent drops.
  hn::Vec<Exponents> exponent;

  HWY_INLINE Power(Vector x, int32_t bias) {
    // Floats of this size are whole numbers, so the sum is rounded for us.
    const Vector shifter = splat(0x1.8p23F + static_cast<float>(bias));
    const Vector shifted = hn::MulAdd(x, splat(kSign * 1.44269504F), shifter);
    const Vector n = hn::Sub(shifted, shifter);
    // ln 2 in two parts, the first short enough for its product with n to be exact.
    const Vector high = splat(0x1.62e4p-1F);
    const Vector rough = kSign > 0 ? hn::NegMulAdd(n, high, x) : hn::NegMulSub(n, high, x);
    rest = hn::NegMulAdd(n, splat(1.42860682e-6F), rough);
    exponent = hn::BitCast(Exponents(), shifted);
  }

  /// e^rest to 2e-7: the polynomial with the least relative error that is 1 at 0.
  HWY_INLINE Vector fraction() const {
    return polynomial(rest, 0.00829030621F, 0.0418979761F, 0.166676366F, 0.499991492F, 0.999999707F,
                      1.0F);
  }
};

/// Takes 2^n as two factors, since at either end of the range n is beyond a float's exponent.
HWY_INLINE Vector exponential(Vector x) {
  const Power<> power(clamp(x, splat(-104), splat(89)), 2 * kExponentBias);
  const auto half = hn::ShiftRight<1>(power.exponent);
  return hn::Mul(hn::Mul(power.fraction(), power_of_two(half)),
                 power_of_two(hn::Sub(power.exponent, half)));
}

// Above the one, e^-x vanishes beside 1. At the other it is infinite.
inline constexpr float kGateOpen = 20;
inline constexpr float kGateShut = -89;

HWY_INLINE Vector gated_within_bounds(Vector numerator, Vector x) {
  const Power<-1> power(x, kExponentBias);
  return hn::Div(numerator, hn::MulAdd(power.fraction(), power_of_two(power.exponent), splat(1)));
}

/// numerator / (1 + e^-x).
HWY_INLINE Vector gated(Vector numerator, Vector x) {
  return gated_within_bounds(numerator, clamp(x, splat(kGateShut), splat(kGateOpen)));
}

/// The same for a numerator that is NaN wherever x is. So x can be bounded as an integer, which
/// keeps off the units that multiply.
HWY_INLINE Vector self_gated(Vector numerator, Vector x) {
  const auto at_most = [](auto tag, Vector value, float bound) HWY_ATTR {
    return hn::BitCast(Floats(), hn::Min(hn::BitCast(tag, value), hn::BitCast(tag, splat(bound))));
  };
  const Vector lowered = at_most(Exponents(), x, kGateOpen);
  return gated_within_bounds(numerator,
                             at_most(hn::RebindToUnsigned<Floats>(), lowered, kGateShut));
}

/// e^x - 1 = excess / divisor for |x| <= 20, without the cancellation near 0.
struct PowerLessOne {
  Vector excess;
  Vector divisor;

  HWY_INLINE explicit PowerLessOne(Vector x) {
    const Power<> power(x, kExponentBias);
    // Pade's e^rest = (even + odd) / (even - odd) is right to 1e-8.
    const Vector square = hn::Mul(power.rest, power.rest);
    const Vector even = polynomial(square, 0.1F, 1.0F);
    const Vector odd = hn::Mul(power.rest, polynomial(square, 1.0F / 120, 0.5F));
    const Vector scale = power_of_two(power.exponent);
    excess = hn::MulAdd(even, hn::Sub(scale, splat(1)), hn::MulAdd(odd, scale, odd));
    divisor = hn::Sub(even, odd);
  }
};

/// tanh(x / 2).
HWY_INLINE Vector tanh_of_half(Vector x) {
  const PowerLessOne power(min_or_second(splat(20), hn::Abs(x)));
  const Vector sum = hn::MulAdd(power.divisor, splat(2), power.excess);
  return hn::CopySignToAbs(hn::Div(power.excess, sum), x);
}

/// log(p / (1 - p)) for the normal distribution's p at x, fitted so that p is right to 1e-7. It
/// grows without bound.
HWY_INLINE Vector normal_log_odds(Vector x) {
  return hn::Mul(x, polynomial(hn::Mul(x, x), 3.36583912e-9F, -2.57891716e-7F, 7.82542671e-6F,
                               -1.09911009e-4F, -6.72239864e-5F, 0.0726683722F, 1.5957693F));
}

/// log(1 + x) = 2 atanh(x / (2 + x)) for -1/2 <= x <= 1.
HWY_INLINE Vector log_of_one_plus(Vector x) {
  const Vector twice = hn::Div(x, hn::MulAdd(x, splat(0.5F), splat(1)));
  const Vector square = hn::Mul(twice, twice);
  const Vector series =
      polynomial(square, 1.0F / 53248, 1.0F / 11264, 1.0F / 2304, 1.0F / 448, 1.0F / 80, 1.0F / 12);
  return hn::MulAdd(hn::Mul(twice, square), series, twice);
}

HWY_INLINE Vector logarithm(Vector x) {
  const Vector zero = hn::Zero(Floats());
  const auto is_subnormal = hn::Lt(x, splat(0x1p-126F));
  const Vector normal = hn::IfThenElse(is_subnormal, hn::Mul(x, splat(0x1p24F)), x);
  // normal = mantissa * 2^n, with the mantissa between the roots of 1/2 and of 2.
  const auto bits = hn::BitCast(Exponents(), hn::Abs(normal));
  const auto n = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(Exponents(), splat(0.70710678F))));
  const Vector mantissa = hn::BitCast(Floats(), hn::Sub(bits, hn::ShiftLeft<23>(n)));
  const Vector twos =
      hn::Sub(hn::ConvertTo(Floats(), n), hn::IfThenElseZero(is_subnormal, splat(24)));
  const Vector result =
      hn::MulAdd(twos, splat(0.693147181F), log_of_one_plus(hn::Sub(mantissa, splat(1))));
  const Vector undefined = splat(std::numeric_limits<float>::quiet_NaN());
  return hn::IfThenElse(hn::Gt(x, zero), hn::IfThenElse(hn::Lt(x, splat(kInfinity)), result, x),
                        hn::IfThenElse(hn::Eq(x, zero), splat(-kInfinity), undefined));
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
