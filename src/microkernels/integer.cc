// The vector loops that take sums and floats to bytes, and bytes to floats and other bytes.
#include "microkernels/integer.h"

#include <algorithm>
#include <tuple>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/integer.cc"
#include <hwy/foreach_target.h>

#include "microkernels/integer_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
namespace {

/// A byte for each lane of floats.
using LaneByteTag = hn::Rebind<uint8_t, WordTag>;
using LaneBytes = hn::Vec<LaneByteTag>;

/// Quantization::to_byte, for vectors.
class VectorRounding {
 public:
  HWY_INLINE explicit VectorRounding(const Quantization& rounding)
      : low_(splat(rounding.low)),
        high_(splat(rounding.high)),
        zero_point_(hn::Set(LaneByteTag(), static_cast<uint8_t>(rounding.zero_point))) {}

  HWY_INLINE Vector bound(Vector steps) const {
    return min_or_second(max_or_second(steps, low_), high_);
  }

  HWY_INLINE LaneBytes to_bytes(Vector bounded) const {
    const auto bits = hn::BitCast(hn::RebindToUnsigned<WordTag>(), shifted(bounded));
    return hn::Add(hn::TruncateTo(LaneByteTag(), bits), zero_point_);
  }

  static HWY_INLINE bool is_near_tie(Vector bounded) {
    const Vector distance = hn::AbsDiff(bounded, hn::Sub(shifted(bounded), splat(kShift)));
    return !hn::AllFalse(Floats(), hn::Ge(distance, splat(0.5F - kTieMargin)));
  }

 private:
  /// Floats near this one are 1 apart, so a sum with it has the rounded number in its low bits.
  static constexpr float kShift = 0x1.8p23F;
  static HWY_INLINE Vector shifted(Vector bounded) { return hn::Add(bounded, splat(kShift)); }

  Vector low_;
  Vector high_;
  LaneBytes zero_point_;
};

/// One vector of the columns of some sums.
class ScaledColumns {
 public:
  HWY_INLINE ScaledColumns(const ScaledSums& sums, int64_t column)
      : bias_(load_words(sums.bias + column)),
        multipliers_(load(sums.multipliers + column)),
        shifts_(load(sums.shifts + column)) {}

  HWY_INLINE Vector read(const int32_t* sums) const {
    const Vector totals = hn::ConvertTo(Floats(), hn::Add(load_words(sums), bias_));
    return hn::Add(hn::Mul(totals, multipliers_), shifts_);
  }

 private:
  Words bias_;
  Vector multipliers_;
  Vector shifts_;
};

/// Does the vector of columns from `column` on, and returns the end of the spans near ties.
template <bool kIsWhole, bool kFindsTies>
SumSpan* requantize_columns(const Requantization& job, int64_t column, SumSpan* ties) {
  const ScaledColumns scaled(job.steps, column);
  const VectorRounding rounding(job.quantization);
  const int64_t count = kIsWhole ? kLanes : job.steps.columns - column;
  const int64_t stride = job.steps.stride;
  const int64_t output_stride = job.output_stride;
  const int32_t* sums = job.steps.sums + column;
  uint8_t* output = job.output + column;
  for (int64_t row = 0, rows = job.steps.rows; row < rows; ++row) {
    const Vector steps = rounding.bound(scaled.read(sums + row * stride));
    if constexpr (kIsWhole) {
      hn::StoreU(rounding.to_bytes(steps), LaneByteTag(), output + row * output_stride);
    } else {
      std::array<uint8_t, kLanes> bytes;
      hn::StoreU(rounding.to_bytes(steps), LaneByteTag(), bytes.data());
      TIERCEL_UNROLL
      for (int64_t i = 0; i < kLanes - 1; ++i) {
        if (i < count) {
          output[row * output_stride + i] = bytes[i];
        }
      }
    }
    if (kFindsTies && HWY_UNLIKELY(VectorRounding::is_near_tie(steps))) {
      *ties++ = {static_cast<int32_t>(row), static_cast<int32_t>(column),
                 static_cast<int32_t>(column + count)};
    }
  }
  return ties;
}

#if HWY_TARGET == HWY_AVX2
/// The same for two vectors of columns. With two rows of those, AVX2's saturating packs fill a
/// vector of bytes, in two thirds of the instructions.
template <bool kFindsTies>
SumSpan* requantize_squares(const Requantization& job, int32_t column, SumSpan* ties) {
  const ScaledColumns scaled[] = {{job.steps, column}, {job.steps, column + kLanes}};
  const Quantization& result = job.quantization;
  const Vector high = splat(result.high);
  const __m256i low = _mm256_set1_epi16(static_cast<int16_t>(result.low));
  const __m256i lowest_byte = _mm256_set1_epi8(static_cast<char>(result.to_byte(result.low)));
  const int64_t stride = job.steps.stride;
  const int64_t output_stride = job.output_stride;
  const int32_t* sums = job.steps.sums + column;
  uint8_t* output = job.output + column;
  for (int32_t first = 0, last = job.steps.rows - 1; first <= last; first += 2) {
    const int32_t rows[] = {first, std::min(first + 1, last)};
    __m256i rounded[4];
    Vector distance = splat(0);
    TIERCEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      // NaN is passed on, and like all that is too low becomes the lowest integer.
      const Vector steps =
          min_or_second(high, scaled[i % 2].read(sums + rows[i / 2] * stride + i % 2 * kLanes));
      rounded[i] = _mm256_cvtps_epi32(steps.raw);
      const Vector own = hn::AbsDiff(steps, hn::ConvertTo(Floats(), Words{rounded[i]}));
      distance = i == 0 ? own : max_or_second(own, distance);
    }
    const __m256i above_low =
        _mm256_packus_epi16(_mm256_subs_epi16(_mm256_packs_epi32(rounded[0], rounded[1]), low),
                            _mm256_subs_epi16(_mm256_packs_epi32(rounded[2], rounded[3]), low));
    const __m256i bytes = _mm256_permutevar8x32_epi32(_mm256_add_epi8(above_low, lowest_byte),
                                                      _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(output + rows[1] * output_stride),
                         reinterpret_cast<__m128i*>(output + rows[0] * output_stride), bytes);
    if (kFindsTies &&
        HWY_UNLIKELY(!hn::AllTrue(Floats(), hn::Lt(distance, splat(0.5F - kTieMargin))))) {
      *ties++ = {rows[0], column, column + 16};
      *ties++ = {rows[1], column, column + 16};
    }
  }
  return ties;
}
#endif

template <bool kFindsTies>
int64_t requantize_rows(const Requantization& job) {
  SumSpan* ties = job.near_ties;
  int32_t column = 0;
#if HWY_TARGET == HWY_AVX2
  for (; column + 2 * kLanes <= job.steps.columns; column += 2 * kLanes) {
    ties = requantize_squares<kFindsTies>(job, column, ties);
  }
#endif
  for (; column < job.steps.columns; column += kLanes) {
    ties = column + kLanes <= job.steps.columns
               ? requantize_columns<true, kFindsTies>(job, column, ties)
               : requantize_columns<false, kFindsTies>(job, column, ties);
  }
  return ties - job.near_ties;
}

int64_t requantize(const Requantization& job) {
  return job.near_ties != nullptr ? requantize_rows<true>(job) : requantize_rows<false>(job);
}

void dequantize_sums(const ScaledSums& given, float* output, int64_t output_stride) {
  const ScaledSums job = given;
  for (int64_t row = 0; row < job.rows; ++row, output += output_stride) {
    const int32_t* sums = job.sums + row * job.stride;
    int64_t at = 0;
    for (; at + kLanes <= job.columns; at += kLanes) {
      store(ScaledColumns(job, at).read(sums + at), output + at);
    }
    if (at < job.columns) {
      Part{job.columns - at}.write(ScaledColumns(job, at).read(sums + at), output + at);
    }
  }
}

void quantize(Quantization given, const float* input, uint8_t* output, int64_t count) {
  const VectorRounding rounding(given);
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    const Vector steps = rounding.bound(hn::Div(load(input + at), splat(given.scale)));
    hn::StoreU(rounding.to_bytes(steps), LaneByteTag(), output + at);
  }
  for (; at < count; ++at) {
    output[at] = given.quantize(input[at]);
  }
}

void dequantize(ByteCoding coding, const uint8_t* input, float* output, int64_t count) {
  const LaneBytes flip = hn::Set(LaneByteTag(), coding.flip);
  const Words offset = hn::Set(WordTag(), coding.offset);
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    const LaneBytes bytes = hn::Xor(hn::LoadU(LaneByteTag(), input + at), flip);
    const Vector steps = hn::ConvertTo(Floats(), hn::Sub(hn::PromoteTo(WordTag(), bytes), offset));
    store(hn::Mul(steps, splat(coding.scale)), output + at);
  }
  for (; at < count; ++at) {
    output[at] = coding.to_real(input[at]);
  }
}

RealRange range_with_zero(const float* input, int64_t count) {
  Vector lows[2] = {splat(0), splat(0)};
  Vector highs[2] = {splat(0), splat(0)};
  const auto take = [&](int chain, Vector values) HWY_ATTR {
    lows[chain] = min_or_second(values, lows[chain]);
    highs[chain] = max_or_second(values, highs[chain]);
  };
  int64_t at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes) {
    take(0, load(input + at));
    take(1, load(input + at + kLanes));
  }
  for (; at < count; at += kLanes) {
    take(0, Part{std::min(count - at, kLanes)}.read(input + at));
  }
  return {hn::GetLane(hn::MinOfLanes(Floats(), hn::Min(lows[0], lows[1]))),
          hn::GetLane(hn::MaxOfLanes(Floats(), hn::Max(highs[0], highs[1])))};
}

/// An instruction looks up 16 entries, so the higher bits of the index choose among such results.
template <int kEntries, class Tag>
HWY_INLINE hn::Vec<Tag> look_up_among(Tag tag, const uint8_t* table, hn::Vec<Tag> index) {
  if constexpr (kEntries == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(tag, table), hn::And(index, hn::Set(tag, 15)));
  } else {
    return hn::IfThenElse(hn::TestBit(index, hn::Set(tag, kEntries / 2)),
                          look_up_among<kEntries / 2>(tag, table + kEntries / 2, index),
                          look_up_among<kEntries / 2>(tag, table, index));
  }
}

void look_up(const uint8_t* given_table, const ByteBlock& given) {
  const hn::ScalableTag<uint8_t> tag;
  const ByteBlock block = given;
  alignas(64) std::array<uint8_t, 256> table;
  std::copy_n(given_table, table.size(), table.begin());
  for (int64_t row = 0; row < block.rows; ++row) {
    const uint8_t* input = block.input + row * block.input_stride;
    uint8_t* output = block.output + row * block.output_stride;
    int64_t at = 0;
    for (; at + kVectorBytes <= block.columns; at += kVectorBytes) {
      // After a Relu, few bytes are in the upper half.
      const auto index = hn::LoadU(tag, input + at);
      hn::StoreU(hn::AllFalse(tag, hn::TestBit(index, hn::Set(tag, 128)))
                     ? look_up_among<128>(tag, table.data(), index)
                     : look_up_among<256>(tag, table.data(), index),
                 tag, output + at);
    }
    for (; at < block.columns; ++at) {
      output[at] = table[input[at]];
    }
  }
}

template <class Tag>
void raise_by(Tag tag, ByteBlock block) {
  using Element = hn::TFromD<Tag>;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto* input = reinterpret_cast<const Element*>(block.input + row * block.input_stride);
    auto* output = reinterpret_cast<Element*>(block.output + row * block.output_stride);
    cover(tag, block.columns, [&](int64_t at) HWY_ATTR {
      hn::StoreU(hn::Max(hn::LoadU(tag, input + at), hn::LoadU(tag, output + at)), tag,
                 output + at);
    });
  }
}

template <class Element>
void raise_bytes(const ByteBlock& block) {
  if (block.columns >= kVectorBytes) {
    raise_by(hn::ScalableTag<Element>(), block);
  } else if (block.columns >= 8) {
    raise_by(hn::CappedTag<Element, 8>(), block);
  } else if (block.columns > 0) {
    raise_by(hn::CappedTag<Element, 1>(), block);
  }
}

}  // namespace

IntegerMicrokernels byte_loops() {
  IntegerLoops products{};
  products.requantize = requantize;
  products.dequantize = dequantize_sums;
  return {products,           quantize, dequantize, range_with_zero, look_up, raise_bytes<uint8_t>,
          raise_bytes<int8_t>};
}

#endif
}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {

std::optional<IntegerMicrokernels> integer_microkernels(const Microkernels& kernels) {
  using Entry = std::tuple<std::string_view, Target, IntegerMicrokernels (*)()>;
  for (const auto& [name, target, make] :
       {Entry{"avx512", Target::kAvx512, HWY_CHOOSE_AVX3(byte_loops)},
        Entry{"avx2", Target::kAvx2, HWY_CHOOSE_AVX2(byte_loops)},
        Entry{"sse4", Target::kSse4, HWY_CHOOSE_SSE4(byte_loops)},
        Entry{"neon", Target::kNeon, HWY_CHOOSE_NEON(byte_loops)}}) {
    if (name == kernels.name && make != nullptr) {
      IntegerMicrokernels loops = make();
      install_integer_products(target, loops.products);
      loops.products.activate = kernels.activate;
      return loops;
    }
  }
  return std::nullopt;
}

}  // namespace tiercel
#endif
