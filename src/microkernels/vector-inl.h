// What all microkernels share: the vector type, access to part of a vector, and the clamp.
// Highway includes this once for each target.
#if defined(TIERCEL_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_VECTOR_INL_H
#undef TIERCEL_VECTOR_INL_H
#else
#define TIERCEL_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "microkernels/microkernels.h"

// An array of vectors stays in registers only if every loop over it is unrolled.
#define TIERCEL_UNROLL _Pragma("GCC unroll 36")

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector load(const float* source) { return hn::LoadU(Floats(), source); }
HWY_INLINE void store(Vector value, float* target) { hn::StoreU(value, Floats(), target); }

/// Moves a pointer or an index on, and hides that from the compiler. It would otherwise work out
/// every address of an unrolled loop in advance, and keep them on the stack.
template <class Position>
HWY_INLINE void advance(Position& position, int64_t step) {
  position += step;
  asm("" : "+r"(position));
}

/// Calls `visit` with a count from 1 to kMost as a constant.
template <int kMost, class Visit>
HWY_INLINE void with_count(int64_t count, const Visit& visit) {
  if (count == kMost) {
    visit(std::integral_constant<int, kMost>());
  } else if constexpr (kMost > 1) {
    with_count<kMost - 1>(count, visit);
  }
}

/// sum += a * b, in the sum's own register. Given the choice of x86's three forms, GCC lets the
/// sums of an unrolled loop wander from register to register, and in the end onto the stack.
HWY_INLINE void multiply_into(Vector& sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // An element of an array as the operand could keep the whole array in memory.
  auto raw = sum.raw;
  asm("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum = Vector{raw};
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// Code that is a template over Whole or Part serves full vectors and the rest of a row alike.
struct Whole {
  HWY_INLINE Vector read(const float* source) const { return load(source); }
  HWY_INLINE void write(Vector value, float* target) const { store(value, target); }
};

/// Stores the first `count` lanes. AVX2 has a masked store, but on AMD's cores it is far slower.
template <class Tag>
HWY_INLINE void store_by_halves(Tag tag, hn::Vec<Tag> value, int64_t count, float* target) {
  constexpr int64_t kHalf = hn::MaxLanes(Tag()) / 2;
  if constexpr (kHalf > 0) {
    const hn::Half<Tag> half;
    auto rest = LowerHalf(half, value);
    if (count >= kHalf) {
      hn::StoreU(rest, half, target);
      rest = UpperHalf(half, value);
      target += kHalf;
      count -= kHalf;
    }
    store_by_halves(half, rest, count, target);
  } else if (count > 0) {
    hn::StoreU(value, tag, target);
  }
}

/// The first `count` lanes. The others read as zero.
struct Part {
  int64_t count;

  HWY_INLINE Vector read(const float* source) const {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), source);
#else
    float lanes[kLanes] = {};
    for (int64_t i = 0; i < kLanes; ++i) {
      lanes[i] = i < count ? source[i] : 0;
    }
    return load(lanes);
#endif
  }

  HWY_INLINE void write(Vector value, float* target) const {
#if HWY_TARGET == HWY_AVX3
    hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), target);
#else
    store_by_halves(Floats(), value, count, target);
#endif
  }
};

/// Both give `b` if either is NaN, which is what x86's own instructions do.
HWY_INLINE Vector max_or_second(Vector a, Vector b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Max(a, b);
#else
  return hn::IfThenElse(hn::Gt(a, b), a, b);
#endif
}

HWY_INLINE Vector min_or_second(Vector a, Vector b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Min(a, b);
#else
  return hn::IfThenElse(hn::Lt(a, b), a, b);
#endif
}

/// Passes NaN on.
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) {
  return min_or_second(high, max_or_second(low, x));
}

/// For sums, whose zeros may have either sign. Both pass NaN on, and the bound is never NaN.
HWY_INLINE Vector raise_to(Vector low, Vector sum) {
#if HWY_TARGET == HWY_NEON
  return Vector(vmaxq_f32(low.raw, sum.raw));
#else
  return max_or_second(low, sum);
#endif
}

HWY_INLINE Vector lower_to(Vector high, Vector sum) {
#if HWY_TARGET == HWY_NEON
  return Vector(vminq_f32(high.raw, sum.raw));
#else
  return min_or_second(high, sum);
#endif
}

/// The clamp of an epilogue, for sums in registers. A bound takes the multipliers' turns, so one
/// that cannot bite is left out.
class Bounds {
 public:
  /// Reading the bounds from `epilogue` at each use keeps them from taking two registers for good.
  HWY_INLINE explicit Bounds(const Epilogue& epilogue)
      : epilogue_(epilogue),
        flags_((epilogue.low != -kInfinity ? kLow : 0) | (epilogue.high != kInfinity ? kHigh : 0)) {
    asm("" : "+r"(flags_));
  }

  template <int kCount>
  HWY_INLINE void apply(Vector (&values)[kCount]) const {
    if ((flags_ & kLow) != 0) {
      const Vector low = splat(epilogue_.low);
      TIERCEL_UNROLL
      for (Vector& value : values) {
        value = raise_to(low, value);
      }
    }
    if ((flags_ & kHigh) != 0) {
      const Vector high = splat(epilogue_.high);
      TIERCEL_UNROLL
      for (Vector& value : values) {
        value = lower_to(high, value);
      }
    }
  }

 private:
  static constexpr int kLow = 1;
  static constexpr int kHigh = 2;

  const Epilogue& epilogue_;
  int flags_;
};

HWY_INLINE Vector load_bias(const Epilogue& epilogue, int64_t column) {
  return epilogue.bias != nullptr ? load(epilogue.bias + column) : hn::Zero(Floats());
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
