// What is done with one chunk of one panel of quantised weights. A lane is a column. The weights
// are multiplied as they are stored, and a zero point is taken off once, times the input's sum.
// Highway includes this once for each target.
#if defined(TIERCEL_BLOCK_STEPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_BLOCK_STEPS_INL_H
#undef TIERCEL_BLOCK_STEPS_INL_H
#else
#define TIERCEL_BLOCK_STEPS_INL_H
#endif

#include "microkernels/gemm_tile-inl.h"
#include "microkernels/panels.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {

using Ints = hn::RebindToSigned<Floats>;
using Words = hn::Vec<Ints>;

/// One word of each column of a panel.
inline constexpr int64_t kWordRowBytes = kPanelWidth * sizeof(int32_t);

/// Where a chunk of a panel lies.
struct WeightChunk {
  const std::byte* parameters;
  const std::byte* words;
  ZeroPoints zero_points;

  HWY_INLINE Words word(int64_t index, int v) const {
    return hn::LoadU(Ints(),
                     reinterpret_cast<const int32_t*>(words + index * kWordRowBytes) + v * kLanes);
  }

  HWY_INLINE Vector scale(int v) const {
    return load(reinterpret_cast<const float*>(parameters) + v * kLanes);
  }

  template <int kBits>
  HWY_INLINE Vector zero_point(int v) const {
    const std::byte* first = parameters + kPanelWidth * sizeof(float);
    if (zero_points == ZeroPoints::kMiddle) {
      return splat(1 << (kBits - 1));
    }
    if (zero_points == ZeroPoints::kFloats) {
      return load(reinterpret_cast<const float*>(first) + v * kLanes);
    }
    const auto bytes = hn::LoadU(hn::Rebind<uint8_t, Floats>(),
                                 reinterpret_cast<const uint8_t*>(first) + v * kLanes);
    return hn::ConvertTo(Floats(), hn::PromoteTo(Ints(), bytes));
  }
};

// Floats times weights.

/// Masking a number without shifting it down leaves it larger by two to this power.
constexpr int excess_bits(int bits, int64_t element) {
  return static_cast<int>(element * bits % 16);
}

template <int kBits>
HWY_INLINE Vector masked_element(Words word, int element) {
  const Words half = element * kBits < 16 ? word : hn::ShiftRight<16>(word);
  const Words mask = hn::Set(Ints(), ((1 << kBits) - 1) << excess_bits(kBits, element));
  return hn::ConvertTo(Floats(), hn::And(half, mask));
}

/// Adds to `sums`, which are kRows by kPanelWidth.
template <int kBits, int kRows>
HWY_INLINE void add_float_chunk(const WeightChunk& weights, int64_t length, const FloatChunk* rows,
                                float* sums) {
  constexpr int kPerWord = 32 / kBits;
  constexpr int kTile = kRows * kVectors;
  // Eight independent sums keep the multipliers busy.
  constexpr int kChains = HWY_MAX(8 / kTile, 1);
  Vector partial[kChains * kTile];
  TIERCEL_UNROLL
  for (Vector& sum : partial) {
    sum = hn::Zero(Floats());
  }
  for (int64_t index = 0; index < length / kPerWord; ++index) {
    TIERCEL_UNROLL
    for (int element = 0; element < kPerWord; ++element) {
      TIERCEL_UNROLL
      for (int i = 0; i < kTile; ++i) {
        multiply_into(partial[element % kChains * kTile + i],
                      splat(rows[i / kVectors].values[index * kPerWord + element]),
                      masked_element<kBits>(weights.word(index, i % kVectors), element));
      }
    }
  }
  TIERCEL_UNROLL
  for (int i = kTile; i < kChains * kTile; ++i) {
    partial[i % kTile] = hn::Add(partial[i % kTile], partial[i]);
  }
  TIERCEL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Vector zero_point = weights.zero_point<kBits>(v);
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      float* target = sums + row * kPanelWidth + v * kLanes;
      const Vector sum =
          hn::NegMulAdd(zero_point, splat(rows[row].sum), partial[row * kVectors + v]);
      store(hn::MulAdd(sum, weights.scale(v), load(target)), target);
    }
  }
}

// Bytes times weights. `multiply_bytes` takes four numbers below 16 and four signed bytes in each
// lane. Eight of its results add up without overflow, and `total` gives the sum of each lane.

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4
#undef TIERCEL_X86
#if HWY_TARGET == HWY_AVX3
#define TIERCEL_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define TIERCEL_X86(name) _mm256_##name
#else
#define TIERCEL_X86(name) _mm_##name
#endif
using Partial = hn::Vec<hn::Repartition<int16_t, Ints>>;

HWY_INLINE Partial multiply_bytes(Words weights, Words inputs) {
  return Partial{TIERCEL_X86(maddubs_epi16)(weights.raw, inputs.raw)};
}

HWY_INLINE Words total(Partial sums) {
  return Words{TIERCEL_X86(madd_epi16)(sums.raw, TIERCEL_X86(set1_epi16)(1))};
}
#elif HWY_TARGET == HWY_NEON
using Partial = hn::Vec<hn::Repartition<int16_t, Ints>>;

HWY_INLINE Partial multiply_bytes(Words weights, Words inputs) {
  const int8x16_t a = vreinterpretq_s8_s32(weights.raw);
  const int8x16_t b = vreinterpretq_s8_s32(inputs.raw);
  return Partial(vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
}

HWY_INLINE Words total(Partial sums) { return Words(vpaddlq_s16(sums.raw)); }
#else
using Partial = Words;

HWY_INLINE Partial multiply_bytes(Words weights, Words inputs) {
  Partial sum = hn::Zero(Ints());
  for (int byte = 0; byte < 4; ++byte) {
    const Words weight = hn::And(weights, hn::Set(Ints(), 0xFF));
    sum = hn::Add(sum, hn::Mul(weight, hn::ShiftRight<24>(hn::ShiftLeft<24>(inputs))));
    weights = hn::ShiftRight<8>(weights);
    inputs = hn::ShiftRight<8>(inputs);
  }
  return sum;
}

HWY_INLINE Words total(Partial sums) { return sums; }
#endif

/// A vector's weights for a chunk, in registers. Each plane has one number in each byte: that is
/// every second or fourth of a word, or the lower or the upper halves of its 8-bit weights.
template <int kBits, int kLength>
class Planes {
 public:
  HWY_INLINE Planes(const WeightChunk& weights, int v) {
    const Words mask = hn::Set(Ints(), ((1 << kPlaneBits) - 1) * 0x01010101);
    Words word = hn::Zero(Ints());
    TIERCEL_UNROLL
    for (int i = 0; i < kCount; ++i) {
      word = i % kPerWord == 0 ? weights.word(i / kPerWord, v) : hn::ShiftRight<kPlaneBits>(word);
      planes_[i] = hn::And(word, mask);
    }
  }

  HWY_INLINE Words times(const RoundedChunk& row) const {
    if constexpr (kBits == 8) {
      return hn::Add(sum_of<2>(row, 0), hn::ShiftLeft<4>(sum_of<2>(row, 1)));
    } else {
      return sum_of<1>(row, 0);
    }
  }

 private:
  static constexpr int kPlaneBits = HWY_MIN(kBits, 4);
  static constexpr int kPerWord = 8 / kPlaneBits;
  static constexpr int kCount = kLength * kBits / 32 * kPerWord;

  template <int kStep>
  HWY_INLINE Words sum_of(const RoundedChunk& row, int first) const {
    Partial sum = hn::Zero(hn::DFromV<Partial>());
    TIERCEL_UNROLL
    for (int i = 0; i < kLength / 4; ++i) {
      int32_t inputs = 0;
      hwy::CopyBytes<sizeof(inputs)>(row.values + 4 * i, &inputs);
      sum = hn::Add(sum, multiply_bytes(planes_[first + i * kStep], hn::Set(Ints(), inputs)));
    }
    return total(sum);
  }

  Words planes_[kCount];
};

/// Adds to `sums`, which are `count` by kPanelWidth.
template <int kBits, int kLength>
HWY_INLINE void add_rounded_chunk(const WeightChunk& weights, const RoundedChunk* rows,
                                  int64_t count, float* sums) {
  TIERCEL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Planes<kBits, kLength> planes(weights, v);
    const Vector scale = weights.scale(v);
    const Vector zero_point = weights.zero_point<kBits>(v);
    float* target = sums + v * kLanes;
    for (const RoundedChunk* row = rows; row != rows + count; ++row, target += kPanelWidth) {
      const Vector sum =
          hn::NegMulAdd(zero_point, splat(row->sum), hn::ConvertTo(Floats(), planes.times(*row)));
      store(hn::MulAdd(sum, hn::Mul(scale, splat(row->scale)), load(target)), target);
    }
  }
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
