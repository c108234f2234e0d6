// What attention's loops for few and for many queries share. Highway includes this once for each
// target.
#if defined(TIERCEL_ATTENTION_WEIGHTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_ATTENTION_WEIGHTS_INL_H
#undef TIERCEL_ATTENTION_WEIGHTS_INL_H
#else
#define TIERCEL_ATTENTION_WEIGHTS_INL_H
#endif

#include "microkernels/attention.h"
#include "microkernels/transcendental-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {

/// Replaces each x <= 0 with e^x. What is too small to count beside the highest score's 1 becomes
/// exactly 0. Each stage is done for all vectors in turn, since one alone is a long chain.
template <int kCount>
HWY_INLINE void exponentiate(Vector (&x)[kCount]) {
  const Vector log2_e = splat(1.44269504F);
  // Floats of this size are whole numbers, so a sum with it is rounded for us.
  const Vector shifter = splat(0x1.8p23F + kExponentBias);
  Vector powers[kCount];
  Vector fractions[kCount];
  TIERCEL_UNROLL
  for (int i = 0; i < kCount; ++i) {
    x[i] = max_or_second(splat(-88), x[i]);
    powers[i] = hn::MulAdd(x[i], log2_e, shifter);
  }
  TIERCEL_UNROLL
  for (int i = 0; i < kCount; ++i) {
    x[i] = hn::MulAdd(x[i], log2_e, hn::Sub(shifter, powers[i]));
    powers[i] = power_of_two(hn::BitCast(Exponents(), powers[i]));
    fractions[i] = splat(0.00132647136F);
  }
  // 2^x to 2e-7 between -1/2 and 1/2.
  TIERCEL_UNROLL
  for (const float term : {0.00967152344F, 0.0555073388F, 0.240222419F, 0.693146977F, 1.0F}) {
    TIERCEL_UNROLL
    for (int i = 0; i < kCount; ++i) {
      fractions[i] = hn::MulAdd(fractions[i], x[i], splat(term));
    }
  }
  TIERCEL_UNROLL
  for (int i = 0; i < kCount; ++i) {
    x[i] = hn::Mul(fractions[i], powers[i]);
  }
}

/// Asks for the cache lines of those of the rows from `first` to `end` that the block has.
HWY_INLINE void prefetch_rows(const HeadBlock& block, int64_t first, int64_t end, int64_t depth) {
  for (int64_t row = first; row < HWY_MIN(end, block.count); ++row) {
    for (int64_t column = 0; column < depth; column += kFloatsPerLine) {
      __builtin_prefetch(block.data + row * block.stride + column);
    }
  }
}

/// Prefetches a dense block, kFloats of it at each call. Memory is fastest when it is asked
/// steadily for several parts at once, each in order. A block with gaps is left to `prefetch_rows`.
template <int64_t kFloats>
class Prefetcher {
 public:
  /// `cached` is asked for in place of a block that is not dense.
  HWY_INLINE Prefetcher(const HeadBlock& block, int64_t depth, const float* cached)
      : part_(block.stride == depth ? block.count * depth / kParts : 0),
        step_(part_ > 0 ? kFloats / kParts : 0),
        next_(part_ > 0 ? block.data : cached) {}

  HWY_INLINE bool is_active() const { return step_ != 0; }

  HWY_INLINE void operator()() {
    TIERCEL_UNROLL
    for (int64_t part = 0; part < kParts; ++part) {
      __builtin_prefetch(next_ + part * part_);
    }
    advance(next_, step_);
  }

 private:
  static constexpr int64_t kParts = HWY_MIN(kFloats / 4, 4);

  int64_t part_;
  int64_t step_;
  const float* next_;
};

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
