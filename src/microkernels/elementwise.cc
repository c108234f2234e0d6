// Activations, other functions of one argument, and arithmetic.
#include <utility>

#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/elementwise.cc"
#include <hwy/foreach_target.h>

#include "microkernels/transcendental-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

/// Vectors whose long chains of operations are interleaved.
constexpr int64_t kAtOnce = 4;

HWY_INLINE Vector elu(Vector x, Vector alpha) {
  const Vector zero = hn::Zero(Floats());
  const PowerLessOne power(clamp(x, splat(-20), zero));
  return hn::IfThenElse(hn::Lt(x, zero), hn::Mul(alpha, hn::Div(power.excess, power.divisor)), x);
}

/// tanh(log(1 + p)) = q / (q + 2), with q = p (p + 2).
HWY_INLINE Vector mish(Vector x) {
  const Power<> power(clamp(x, splat(-88), splat(20)), kExponentBias);
  const Vector p = hn::Mul(power.fraction(), power_of_two(power.exponent));
  const Vector q = hn::Mul(p, hn::Add(p, splat(2)));
  return hn::Mul(x, hn::Div(q, hn::Add(q, splat(2))));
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
      return tanh_of_half(hn::Add(x, x));
    case ActivationKind::kGelu:
      return self_gated(x, normal_log_odds(x));
    case ActivationKind::kTanhGelu:
      return self_gated(x, hn::Mul(x, polynomial(hn::Mul(x, x), 0.0713548163F, 1.59576912F)));
    case ActivationKind::kElu:
      return hn::Mul(elu(x, alpha), beta);
    case ActivationKind::kMish:
      return mish(x);
    default:
      return exponential(x);
  }
}

template <UnaryKind kKind>
HWY_INLINE Vector apply(Vector x, Vector /*alpha*/, Vector /*beta*/) {
  const Vector zero = hn::Zero(Floats());
  switch (kKind) {
    case UnaryKind::kAbs:
      return hn::Abs(x);
    case UnaryKind::kErf:
      return tanh_of_half(normal_log_odds(hn::Mul(x, splat(1.41421356F))));
    case UnaryKind::kLog:
      return logarithm(x);
    case UnaryKind::kSoftplus:
      return hn::Add(max_or_second(zero, x), log_of_one_plus(exponential(hn::Neg(hn::Abs(x)))));
    case UnaryKind::kSqrt:
      return hn::Sqrt(x);
    case UnaryKind::kHalfPower:
      return hn::Sqrt(hn::IfThenElse(hn::Eq(x, splat(-kInfinity)), hn::Abs(x), hn::Add(x, zero)));
    default:
      return self_gated(x, x);
  }
}

/// Takes a vector from each of several rows at once.
template <auto kKind>
HWY_NOINLINE void map_rows(const Activation& parameters, const UnaryBlock& given) {
  const UnaryBlock block = given;
  const Vector alpha = splat(parameters.alpha);
  const Vector beta = splat(parameters.beta);
  const int64_t rows = block.rows / kAtOnce * kAtOnce;
  const int64_t columns = block.columns / kLanes * kLanes;
  for (int64_t row = 0; row < rows; row += kAtOnce) {
    const float* input = block.input + row * block.input_stride;
    float* output = block.output + row * block.output_stride;
    for (int64_t i = 0; i < columns; i += kLanes) {
      Vector results[kAtOnce];
      TIERCEL_UNROLL
      for (int64_t v = 0; v < kAtOnce; ++v) {
        results[v] = apply<kKind>(load(input + v * block.input_stride + i), alpha, beta);
      }
      TIERCEL_UNROLL
      for (int64_t v = 0; v < kAtOnce; ++v) {
        store(results[v], output + v * block.output_stride + i);
      }
    }
  }
  for (int64_t row = columns < block.columns ? 0 : rows; row < block.rows; ++row) {
    for (int64_t i = row < rows ? columns : 0; i < block.columns; i += kLanes) {
      const Part part{HWY_MIN(block.columns - i, kLanes)};
      part.write(apply<kKind>(part.read(block.input + row * block.input_stride + i), alpha, beta),
                 block.output + row * block.output_stride + i);
    }
  }
}

using MapRows = void (*)(const Activation&, const UnaryBlock&);

/// A long run of elements is folded into as many rows as `map` takes at once.
HWY_NOINLINE void map_block(MapRows map, const Activation& parameters, UnaryBlock block) {
  if (block.input_stride == block.columns && block.output_stride == block.columns) {
    block.columns *= std::exchange(block.rows, 1);
  }
  if (block.rows >= kAtOnce && block.columns < 4 * kAtOnce * kLanes) {
    map(parameters, block);
    return;
  }
  const int64_t vectors = block.columns / kLanes;
  const int64_t whole = vectors * kLanes;
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* input = block.input + row * block.input_stride;
    float* output = block.output + row * block.output_stride;
    map(parameters, {input, kLanes, output, kLanes, vectors, kLanes});
    if (whole < block.columns) {
      map(parameters, {input + whole, 0, output + whole, 0, 1, block.columns - whole});
    }
  }
}

void unary(UnaryKind kind, const UnaryBlock& block) {
  using Kind = UnaryKind;
  // In the order of UnaryKind.
  static constexpr std::array kByKind{&map_rows<Kind::kAbs>,  &map_rows<Kind::kErf>,
                                      &map_rows<Kind::kLog>,  &map_rows<Kind::kSoftplus>,
                                      &map_rows<Kind::kSqrt>, &map_rows<Kind::kHalfPower>,
                                      &map_rows<Kind::kSilu>};
  map_block(kByKind[static_cast<size_t>(kind)], {}, block);
}

void activate_rows(const Activation& activation, const UnaryBlock& block) {
  using Kind = ActivationKind;
  // In the order of ActivationKind.
  static constexpr std::array kByKind{
      &map_rows<Kind::kClamp>,     &map_rows<Kind::kLeakyRelu>, &map_rows<Kind::kHardSigmoid>,
      &map_rows<Kind::kHardSwish>, &map_rows<Kind::kSigmoid>,   &map_rows<Kind::kSwish>,
      &map_rows<Kind::kTanh>,      &map_rows<Kind::kExp>,       &map_rows<Kind::kGelu>,
      &map_rows<Kind::kTanhGelu>,  &map_rows<Kind::kElu>,       &map_rows<Kind::kMish>};
  if (activation.kind == Kind::kSwish && activation.alpha == 1) {
    unary(UnaryKind::kSilu, block);
  } else {
    map_block(kByKind[static_cast<size_t>(activation.kind)], activation, block);
  }
}

void activate(const Activation& activation, const float* input, float* output, int64_t count) {
  activate_rows(activation, {input, count, output, count, 1, count});
}

template <BinaryKind kKind>
HWY_INLINE Vector combine(Vector a, Vector b, Vector c) {
  switch (kKind) {
    case BinaryKind::kAdd:
      return hn::Add(a, b);
    case BinaryKind::kSub:
      return hn::Sub(a, b);
    case BinaryKind::kMul:
      return hn::Mul(a, b);
    case BinaryKind::kDiv:
      return hn::Div(a, b);
    case BinaryKind::kMax:
      return hn::IfThenElse(hn::Eq(a, a), max_or_second(a, b), a);
    case BinaryKind::kMin:
      return hn::IfThenElse(hn::Eq(a, a), min_or_second(a, b), a);
    case BinaryKind::kMulAdd:
      return hn::Add(hn::Mul(a, b), c);
    default:
      return hn::IfThenElse(hn::Lt(a, hn::Zero(Floats())), hn::Mul(a, b), a);
  }
}

/// Walks along one row of an input. A broadcast element is read again and again from a vector of
/// copies, so that one loop serves every mixture of inputs.
struct Cursor {
  const float* at;
  int64_t step;

  HWY_INLINE Cursor(const BinaryBlock::Input& input, int64_t row, float* copies)
      : at(input.data + row * input.row_stride), step(kLanes) {
    if (input.is_broadcast) {
      store(splat(*at), copies);
      at = copies;
      step = 0;
    }
  }

  HWY_INLINE Vector next() { return load(std::exchange(at, at + step)); }
};

template <BinaryKind kKind>
HWY_NOINLINE void combine_rows(const BinaryBlock& given) {
  const BinaryBlock block = given;
  const Vector low = splat(block.low);
  const Vector high = splat(block.high);
  HWY_ALIGN float copies[3][kLanes];
  for (int64_t row = 0; row < block.rows; ++row) {
    Cursor a(block.a, row, copies[0]);
    Cursor b(block.b, row, copies[1]);
    Cursor c = kKind == BinaryKind::kMulAdd ? Cursor(block.c, row, copies[2]) : b;
    float* output = block.output + row * block.output_stride;
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + kLanes <= block.columns; i += kLanes) {
      store(clamp(combine<kKind>(a.next(), b.next(), c.next()), low, high), output + i);
    }
    if (i < block.columns) {
      const Part part{block.columns - i};
      const Vector result = combine<kKind>(part.read(a.at), part.read(b.at), part.read(c.at));
      part.write(clamp(result, low, high), output + i);
    }
  }
}

void binary(BinaryKind kind, const BinaryBlock& block) {
  using Kind = BinaryKind;
  // In the order of BinaryKind.
  static constexpr std::array kByKind{&combine_rows<Kind::kAdd>,   &combine_rows<Kind::kSub>,
                                      &combine_rows<Kind::kMul>,   &combine_rows<Kind::kDiv>,
                                      &combine_rows<Kind::kPRelu>, &combine_rows<Kind::kMax>,
                                      &combine_rows<Kind::kMin>,   &combine_rows<Kind::kMulAdd>};
  kByKind[static_cast<size_t>(kind)](block);
}

void gather_rows(BinaryBlock::Input input, int64_t rows, int64_t columns, float* output) {
  const Part last{(columns - 1) % kLanes + 1};
  const int64_t whole = columns - last.count;
  for (int64_t row = 0; row < rows; ++row, output += columns) {
    const float* source = input.data + row * input.row_stride;
    for (int64_t i = 0; i < whole; i += kLanes) {
      store(input.is_broadcast ? splat(*source) : load(source + i), output + i);
    }
    store(input.is_broadcast ? splat(*source) : last.read(source + whole), output + whole);
  }
}

}  // namespace

void install_elementwise(Microkernels& table) {
  table.activate = activate;
  table.activate_rows = activate_rows;
  table.unary = unary;
  table.binary = binary;
  table.gather_rows = gather_rows;
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_elementwise)
}
#endif
