// Loads floats of 32 or 16 bits as a vector of float32. Highway includes this once for each target.
#if defined(TIERCEL_LOAD_WIDE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_LOAD_WIDE_INL_H
#undef TIERCEL_LOAD_WIDE_INL_H
#else
#define TIERCEL_LOAD_WIDE_INL_H
#endif

#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {

HWY_INLINE Vector load_wide(const float* source) { return load(source); }

HWY_INLINE Vector load_wide(const hwy::bfloat16_t* source) {
  return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::bfloat16_t, Floats>(), source));
}

HWY_INLINE Vector load_wide(const hwy::float16_t* source) {
  const Vector wide =
      hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(), source));
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return wide;
#else
  // Where Highway converts by arithmetic, it takes infinities and NaNs for large numbers.
  const auto is_special = hn::Ge(hn::Abs(wide), splat(65536));
  return hn::Or(wide, hn::IfThenElseZero(is_special, splat(kInfinity)));
#endif
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
