// Activations, arithmetic and softmax over rows.
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/elementwise.cc"
#include <hwy/foreach_target.h>

#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

using Integers = hn::RebindToSigned<Floats>;
constexpr int32_t kExponentBias = 127;

/// e^x = fraction * 2^n, with n the integer nearest to x / ln 2. Right to 2e-7.
struct Power {
  Vector fraction;
  /// n + `bias` in the low bits, below bits that a shift into a float's exponent drops.
  hn::Vec<Integers> exponent;

  HWY_INLINE Power(Vector x, int32_t bias) {
    // Floats of this size are whole numbers, so the sum is rounded for us.
    const Vector shifter = splat(0x1.8p23F + static_cast<float>(bias));
    const Vector shifted = hn::MulAdd(x, splat(1.44269504F), shifter);
    const Vector n = hn::Sub(shifted, shifter);
    // ln 2 in two parts, the first short enough for its product with n to be exact.
    const Vector r =
        hn::NegMulAdd(n, splat(1.42860682e-6F), hn::NegMulAdd(n, splat(0x1.62e4p-1F), x));
    // The polynomial with the least relative error for |r| <= ln 2 / 2 that is 1 at 0.
    fraction = splat(0.00829030621F);
    TIERCEL_UNROLL
    for (const float coefficient :
         {0.0418979761F, 0.166676366F, 0.499991492F, 0.999999707F, 1.0F}) {
      fraction = hn::MulAdd(fraction, r, splat(coefficient));
    }
    exponent = hn::BitCast(Integers(), shifted);
  }
};

HWY_INLINE Vector power_of_two(hn::Vec<Integers> biased_exponent) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(biased_exponent));
}

/// Takes 2^n as two factors, since at either end of the range n is beyond a float's exponent.
HWY_INLINE Vector exponential(Vector x) {
  const Power power(clamp(x, splat(-104), splat(89)), 2 * kExponentBias);
  const auto half = hn::ShiftRight<1>(power.exponent);
  return hn::Mul(hn::Mul(power.fraction, power_of_two(half)),
                 power_of_two(hn::Sub(power.exponent, half)));
}

/// numerator / (1 + e^-x). Below -20 the power vanishes in the sum, and near 89 it is infinite.
HWY_INLINE Vector gated(Vector numerator, Vector x) {
  const Power power(clamp(hn::Neg(x), splat(-20), splat(89)), kExponentBias);
  return hn::Div(numerator, hn::MulAdd(power.fraction, power_of_two(power.exponent), splat(1)));
}

HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector magnitude = hn::Abs(x);
  const Vector far = hn::Sub(gated(splat(2), hn::Add(magnitude, magnitude)), splat(1));
  // Near 0 that difference would cancel, so there the Taylor series takes over.
  const Vector square = hn::Mul(x, x);
  Vector series = splat(-1382.0F / 155925);
  TIERCEL_UNROLL
  for (const float coefficient : {62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F}) {
    series = hn::MulAdd(series, square, splat(coefficient));
  }
  return hn::IfThenElse(hn::Lt(magnitude, splat(0.4F)), hn::Mul(x, series), hn::CopySign(far, x));
}

template <ActivationKind kKind>
HWY_INLINE Vector apply(Vector x, Vector alpha, Vector beta) {
  const Vector zero = hn::Zero(Floats());
  switch (kKind) {
    case ActivationKind::kClamp:
      return clamp(x, alpha, beta);
    case ActivationKind::kLeakyRelu:
      return hn::IfThenElse(hn::Lt(x, zero), hn::Mul(x, alpha), x);
    case ActivationKind::kHardSigmoid:
      return clamp(hn::MulAdd(x, alpha, beta), zero, splat(1));
    case ActivationKind::kHardSwish:
      return hn::Mul(x, hn::Mul(clamp(hn::Add(x, splat(3)), zero, splat(6)), splat(1.0F / 6)));
    case ActivationKind::kSigmoid:
      return gated(splat(1), x);
    case ActivationKind::kSwish:
      return gated(x, hn::Mul(x, alpha));
    case ActivationKind::kTanh:
      return hyperbolic_tangent(x);
    default:
      return exponential(x);
  }
}

template <ActivationKind kKind>
HWY_NOINLINE void activate_as(const Activation& activation, const float* input, float* output,
                              int64_t count) {
  const Vector alpha = splat(activation.alpha);
  const Vector beta = splat(activation.beta);
  int64_t i = 0;
  constexpr int kAtOnce = 4;
  for (; i + kAtOnce * kLanes <= count; i += kAtOnce * kLanes) {
    Vector results[kAtOnce];
    TIERCEL_UNROLL
    for (int v = 0; v < kAtOnce; ++v) {
      results[v] = apply<kKind>(load(input + i + v * kLanes), alpha, beta);
    }
    TIERCEL_UNROLL
    for (int v = 0; v < kAtOnce; ++v) {
      store(results[v], output + i + v * kLanes);
    }
  }
  for (; i < count; i += kLanes) {
    const Part part{HWY_MIN(count - i, kLanes)};
    part.write(apply<kKind>(part.read(input + i), alpha, beta), output + i);
  }
}

void activate(const Activation& activation, const float* input, float* output, int64_t count) {
  using Kind = ActivationKind;
  // In the order of ActivationKind.
  static constexpr std::array kByKind{
      &activate_as<Kind::kClamp>,       &activate_as<Kind::kLeakyRelu>,
      &activate_as<Kind::kHardSigmoid>, &activate_as<Kind::kHardSwish>,
      &activate_as<Kind::kSigmoid>,     &activate_as<Kind::kSwish>,
      &activate_as<Kind::kTanh>,        &activate_as<Kind::kExp>};
  kByKind[static_cast<size_t>(activation.kind)](activation, input, output, count);
}

template <BinaryKind kKind>
HWY_INLINE Vector combine(Vector a, Vector b) {
  switch (kKind) {
    case BinaryKind::kAdd:
      return hn::Add(a, b);
    case BinaryKind::kSub:
      return hn::Sub(a, b);
    case BinaryKind::kMul:
      return hn::Mul(a, b);
    case BinaryKind::kDiv:
      return hn::Div(a, b);
    default:
      return hn::IfThenElse(hn::Lt(a, hn::Zero(Floats())), hn::Mul(a, b), a);
  }
}

template <BinaryKind kKind>
HWY_NOINLINE void combine_rows(const BinaryBlock& given) {
  const BinaryBlock block = given;
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* a = block.a.data + row * block.a.row_stride;
    const float* b = block.b.data + row * block.b.row_stride;
    float* output = block.output + row * block.output_stride;
    const Vector first_a = splat(*a);
    const Vector first_b = splat(*b);
    int64_t i = 0;
    for (; i + kLanes <= block.columns; i += kLanes) {
      store(combine<kKind>(block.a.is_broadcast ? first_a : load(a + i),
                           block.b.is_broadcast ? first_b : load(b + i)),
            output + i);
    }
    for (; i < block.columns; ++i) {
      output[i] = hn::GetLane(combine<kKind>(block.a.is_broadcast ? first_a : splat(a[i]),
                                             block.b.is_broadcast ? first_b : splat(b[i])));
    }
  }
}

void binary(BinaryKind kind, const BinaryBlock& block) {
  // In the order of BinaryKind.
  static constexpr std::array kByKind{
      &combine_rows<BinaryKind::kAdd>, &combine_rows<BinaryKind::kSub>,
      &combine_rows<BinaryKind::kMul>, &combine_rows<BinaryKind::kDiv>,
      &combine_rows<BinaryKind::kPRelu>};
  kByKind[static_cast<size_t>(kind)](block);
}

/// Passes over NaN, which spoils the row's sum anyway.
HWY_INLINE float largest_of(const float* row, int64_t length) {
  Vector lanes = splat(-kInfinity);
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    lanes = max_or_second(load(row + i), lanes);
  }
  float largest = i > 0 ? hn::GetLane(hn::MaxOfLanes(Floats(), lanes)) : -kInfinity;
  for (; i < length; ++i) {
    largest = row[i] > largest ? row[i] : largest;
  }
  return largest;
}

/// Short stretches are summed in float and their totals in double, so long rows stay accurate.
HWY_INLINE double sum_of(const float* row, int64_t length) {
  double sum = 0;
  int64_t i = 0;
  while (i + kLanes <= length) {
    Vector lanes = hn::Zero(Floats());
    for (int step = 0; step < 32 && i + kLanes <= length; ++step, i += kLanes) {
      lanes = hn::Add(lanes, load(row + i));
    }
    sum += hn::GetLane(hn::SumOfLanes(Floats(), lanes));
  }
  for (; i < length; ++i) {
    sum += row[i];
  }
  return sum;
}

// The powers of all rows are taken in one sweep, which keeps the vectors full when rows are short.
void softmax(const float* input, float* output, int64_t rows, int64_t length) {
  for (int64_t start = 0; start < rows * length; start += length) {
    const float largest = largest_of(input + start, length);
    for (int64_t i = start; i < start + length; ++i) {
      output[i] = input[i] - largest;
    }
  }
  activate_as<ActivationKind::kExp>({}, output, output, rows * length);
  for (int64_t start = 0; start < rows * length; start += length) {
    const auto scale = static_cast<float>(1 / sum_of(output + start, length));
    for (int64_t i = start; i < start + length; ++i) {
      output[i] *= scale;
    }
  }
}

}  // namespace

void install_elementwise(Microkernels& table) {
  table.activate = activate;
  table.binary = binary;
  table.softmax = softmax;
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_elementwise)
}
#endif
