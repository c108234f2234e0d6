// NEON's form of a product's inner loop. It multiplies by one lane of a register, so a row's next
// four inputs take one load instead of four broadcasts. Highway includes this once for each target.
#if defined(TIERCEL_LANE_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_LANE_PRODUCT_INL_H
#undef TIERCEL_LANE_PRODUCT_INL_H
#else
#define TIERCEL_LANE_PRODUCT_INL_H
#endif

#include "microkernels/vector-inl.h"

#if HWY_TARGET == HWY_NEON
HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {

template <int kLane, int kRows, int kSums, class Weights>
HWY_INLINE void add_lane(const Vector (&inputs)[kRows], const Weights& weights,
                         Vector (&sums)[kSums]) {
  constexpr int kWide = kSums / kRows;
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    const Vector weight = weights.read(kLane, v);
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      // Given the intrinsic, GCC may broadcast the lane first, and then runs out of registers.
      // An element of an array as the operand would keep the whole array in memory.
      float32x4_t sum = sums[row * kWide + v].raw;
      asm("fmla %0.4s, %1.4s, %2.s[%3]"
          : "+w"(sum)
          : "w"(weight.raw), "w"(inputs[row].raw), "i"(kLane));
      sums[row * kWide + v] = Vector(sum);
    }
  }
}

/// Adds four steps of depth to a tile of sums, which lie row by row. `weights.read(step, v)` gives
/// one vector of a step's weights.
template <int kRows, int kSums, class Weights>
HWY_INLINE void add_four_steps(const float* const (&rows)[kRows], int64_t at,
                               const Weights& weights, Vector (&sums)[kSums]) {
  Vector inputs[kRows];
  TIERCEL_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = load(rows[row] + at);
  }
  add_lane<0>(inputs, weights, sums);
  add_lane<1>(inputs, weights, sums);
  add_lane<2>(inputs, weights, sums);
  add_lane<3>(inputs, weights, sums);
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
