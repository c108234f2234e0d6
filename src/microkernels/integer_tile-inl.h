// What the products of 8-bit integers share. In each, a step multiplies four bytes of a row with
// four bytes of each column, and only the kind of sum says what those bytes mean.
// Highway includes this once for each target.
#if defined(TIERCEL_INTEGER_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_INTEGER_TILE_INL_H
#undef TIERCEL_INTEGER_TILE_INL_H
#else
#define TIERCEL_INTEGER_TILE_INL_H
#endif

#include "base/integer_loops.h"
#include "microkernels/vector-inl.h"

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {

using WordTag = hn::ScalableTag<int32_t>;
using HalfTag = hn::Repartition<int16_t, WordTag>;
using Words = hn::Vec<WordTag>;
using Halves = hn::Vec<HalfTag>;

inline constexpr int kPanelVectors = 2;
inline constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
inline constexpr int64_t kVectorBytes = 4 * kLanes;
/// The bytes of weights that a step reads.
inline constexpr int64_t kStepBytes = 4 * kPanelColumns;

/// Where a tile's sums have their vector `index`, which is counted row by row.
constexpr int64_t place_in_tile(int index) {
  return index / kPanelVectors * kIntegerColumns + index % kPanelVectors * kLanes;
}

HWY_INLINE Halves as_halves(Words words) { return hn::BitCast(HalfTag(), words); }
HWY_INLINE Words as_words(Halves halves) { return hn::BitCast(WordTag(), halves); }

HWY_INLINE Words load_words(const void* source) {
  const hn::Repartition<uint8_t, WordTag> bytes;
  return hn::BitCast(WordTag(), hn::LoadU(bytes, static_cast<const uint8_t*>(source)));
}

/// The first and the third of each four signed bytes, and the second and the fourth.
HWY_INLINE Halves even_weights(Words quads) {
  return hn::ShiftRight<8>(hn::ShiftLeft<8>(as_halves(quads)));
}
HWY_INLINE Halves odd_weights(Words quads) { return hn::ShiftRight<8>(as_halves(quads)); }

/// Calls `visit` for vectors that cover `count` elements, which are at least one vector. The last
/// overlaps the one before, since rows of channels are too short to spend a loop on their ends.
template <class Tag, class Visit>
HWY_INLINE void cover(Tag tag, int64_t count, const Visit& visit) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  for (int64_t at = 0; at < count - lanes; at += lanes) {
    visit(at);
  }
  visit(count - lanes);
}

/// The rows of a tile. Two pointers and a stride reach all six in x86's forms of address.
class TileRows {
 public:
  HWY_INLINE TileRows(const uint8_t* first, int64_t stride)
      : upper_(first), lower_(first + 3 * stride), stride_(stride) {}

  /// The row's four bytes for a step, in every lane.
  HWY_INLINE Words read(int row, int step) const {
    int32_t bytes = 0;
    hwy::CopyBytes<sizeof(bytes)>((row < 3 ? upper_ : lower_) + row % 3 * stride_ + 4 * step,
                                  &bytes);
    return hn::Set(WordTag(), bytes);
  }

  HWY_INLINE void move_on(int64_t steps) {
    advance(upper_, 4 * steps);
    advance(lower_, 4 * steps);
    advance(stride_, 0);
  }

 private:
  const uint8_t* upper_;
  const uint8_t* lower_;
  int64_t stride_;
};

/// Takes a step that lies `step` beyond `rows` and `weights`. `Sum` has `add(row, weights)`, or if
/// it `kStarts`, `start`. If they give a member to an `asm`, GCC keeps the whole tile in memory.
template <bool kStarts = false, class Sum, int kRows>
HWY_INLINE void multiply_step(Sum (&sums)[kRows][kPanelVectors], const TileRows& rows,
                              const int8_t* weights, int step = 0) {
  const Words columns[kPanelVectors] = {load_words(weights + step * kStepBytes),
                                        load_words(weights + step * kStepBytes + kVectorBytes)};
  TIERCEL_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const Words factors = rows.read(row, step);
    TIERCEL_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      if constexpr (kStarts) {
        sums[row][vector].start(factors, columns[vector]);
      } else {
        sums[row][vector].add(factors, columns[vector]);
      }
    }
  }
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
