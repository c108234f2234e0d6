// The vector loops for quantised tensors. Products are of int16 pairs: unlike the instructions for
// pairs of bytes, those never saturate.
#include "microkernels/integer.h"

#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/integer.cc"
#include <hwy/foreach_target.h>

#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
namespace {

using SumTag = hn::ScalableTag<int32_t>;
using PairTag = hn::Repartition<int16_t, SumTag>;
using ByteTag = hn::Rebind<uint8_t, SumTag>;

constexpr int kVectors = 2;

template <int kRows>
void multiply_rows(const IntegerTile& tile) {
  // Only NEON uses the second half of a sum.
  hn::Vec<SumTag> sums[kRows][kVectors];
  hn::Vec<SumTag> halves[kRows][kVectors];
  TIERCEL_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = hn::Zero(SumTag());
    halves[i / kVectors][i % kVectors] = hn::Zero(SumTag());
  }
  for (int64_t pair = 0; pair < tile.pairs; ++pair) {
    hn::Vec<PairTag> weights[kVectors];
    TIERCEL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = hn::LoadU(PairTag(), tile.panel + 2 * (pair * kVectors + v) * kLanes);
    }
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      int32_t both = 0;
      hwy::CopyBytes<sizeof(both)>(tile.input + row * tile.input_stride + 2 * pair, &both);
      const auto input = hn::BitCast(PairTag(), hn::Set(SumTag(), both));
      TIERCEL_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[row][v] = hn::ReorderWidenMulAccumulate(SumTag(), input, weights[v], sums[row][v],
                                                     halves[row][v]);
      }
    }
  }
  int32_t* const output = tile.sums;
  TIERCEL_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = i / kVectors;
    const int v = i % kVectors;
    hn::StoreU(hn::RearrangeToOddPlusEven(sums[row][v], halves[row][v]), SumTag(),
               output + row * kIntegerColumns + v * kLanes);
  }
}

void multiply(const IntegerTile& tile) {
  static constexpr std::array<void (*)(const IntegerTile&), kIntegerTileRows> kByRows{
      multiply_rows<1>, multiply_rows<2>, multiply_rows<3>,
      multiply_rows<4>, multiply_rows<5>, multiply_rows<6>};
  kByRows[tile.rows - 1](tile);
}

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

template <class Tag>
void widen_by(Tag tag, ByteRows bytes) {
  const auto flip = hn::Set(tag, bytes.flip);
  const auto offset = hn::Set(tag, bytes.offset);
  for (int64_t row = 0; row < bytes.rows; ++row) {
    const uint8_t* source = bytes.source + row * bytes.source_stride;
    int16_t* target = bytes.target + row * bytes.target_stride;
    cover(tag, bytes.length, [&](int64_t at) HWY_ATTR {
      const auto wide = hn::PromoteTo(tag, hn::LoadU(hn::Rebind<uint8_t, Tag>(), source + at));
      hn::StoreU(hn::Sub(hn::Xor(wide, flip), offset), tag, target + at);
    });
  }
}

void widen(const ByteRows& bytes) {
  if (bytes.length >= 2 * kLanes) {
    widen_by(PairTag(), bytes);
  } else if (bytes.length >= 8) {
    widen_by(hn::FixedTag<int16_t, 8>(), bytes);
  } else {
    widen_rows(bytes);
  }
}

void multiply_depthwise(const DepthwiseTile& given) {
  const DepthwiseTile tile = given;
  if (tile.channels < kLanes) {
    return multiply_depthwise_tile(tile);
  }
  const auto load = [](const int16_t* values) HWY_ATTR {
    return hn::PromoteTo(SumTag(), hn::LoadU(hn::Rebind<int16_t, SumTag>(), values));
  };
  // Rows come in twos, which share the weights. An odd one out is its own partner.
  for (int64_t row = 0; row < tile.rows; row += 2) {
    const int64_t partner = std::min(row + 1, tile.rows - 1);
    const int16_t* first = tile.input + row * tile.taps * tile.channels;
    const int16_t* second = tile.input + partner * tile.taps * tile.channels;
    cover(SumTag(), tile.channels, [&](int64_t at) HWY_ATTR {
      auto first_sums = hn::Zero(SumTag());
      auto second_sums = hn::Zero(SumTag());
      for (int64_t tap = 0; tap < tile.taps; ++tap) {
        const auto weights = load(tile.weights + tap * tile.tap_stride + at);
        first_sums = hn::Add(first_sums, hn::Mul(load(first + tap * tile.channels + at), weights));
        second_sums =
            hn::Add(second_sums, hn::Mul(load(second + tap * tile.channels + at), weights));
      }
      hn::StoreU(first_sums, SumTag(), tile.sums + row * kIntegerColumns + at);
      hn::StoreU(second_sums, SumTag(), tile.sums + partner * kIntegerColumns + at);
    });
  }
}

/// Rounds steps from the zero point to bytes, as `round_within` does.
class ByteWriter {
 public:
  ByteWriter(int32_t offset, uint8_t flip)
      : low_(splat(static_cast<float>(-offset))),
        high_(splat(static_cast<float>(255 - offset))),
        offset_(hn::Set(SumTag(), offset)),
        flip_(hn::Set(ByteTag(), flip)) {}

  HWY_INLINE void write(Vector steps, uint8_t* target) const {
    const Vector clamped = hn::Min(hn::IfThenElse(hn::Gt(steps, low_), steps, low_), high_);
    const auto bytes = hn::DemoteTo(ByteTag(), hn::Add(hn::NearestInt(clamped), offset_));
    hn::StoreU(hn::Xor(bytes, flip_), ByteTag(), target);
  }

 private:
  Vector low_;
  Vector high_;
  hn::Vec<SumTag> offset_;
  hn::Vec<ByteTag> flip_;
};

void requantize(const Requantization& given) {
  const Requantization job = given;
  if (job.columns < kLanes) {
    return requantize_rows(job);
  }
  const ByteWriter writer(job.offset, job.flip);
  cover(SumTag(), job.columns, [&](int64_t at) HWY_ATTR {
    const auto bias = hn::LoadU(SumTag(), job.bias + at);
    const Vector multipliers = load(job.multipliers + at);
    for (int64_t row = 0; row < job.rows; ++row) {
      const auto sums = hn::Add(hn::LoadU(SumTag(), job.sums + row * kIntegerColumns + at), bias);
      writer.write(hn::Mul(hn::ConvertTo(hn::DFromV<Vector>(), sums), multipliers),
                   job.output + row * job.output_stride + at);
    }
  });
}

void quantize(ByteCoding coding, const float* input, uint8_t* output, int64_t count) {
  const ByteWriter writer(coding.offset, coding.flip);
  const Vector scale = splat(coding.scale);
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    writer.write(hn::Div(load(input + at), scale), output + at);
  }
  for (; at < count; ++at) {
    output[at] = to_byte(input[at] / coding.scale, coding.offset, coding.flip);
  }
}

void dequantize(ByteCoding coding, const uint8_t* input, float* output, int64_t count) {
  for (int64_t at = 0; at < count; ++at) {
    output[at] = static_cast<float>((input[at] ^ coding.flip) - coding.offset) * coding.scale;
  }
}

}  // namespace

IntegerMicrokernels integer_loops() {
  return {
      {kVectors * kLanes, widen, multiply, multiply_depthwise, requantize}, quantize, dequantize};
}

#endif
}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {

std::optional<IntegerMicrokernels> integer_microkernels(const Microkernels& kernels) {
  using Entry = std::pair<std::string_view, IntegerMicrokernels (*)()>;
  for (const auto& [name, loops] : {Entry{"avx512", HWY_CHOOSE_AVX3(integer_loops)},
                                    Entry{"avx2", HWY_CHOOSE_AVX2(integer_loops)},
                                    Entry{"sse4", HWY_CHOOSE_SSE4(integer_loops)},
                                    Entry{"neon", HWY_CHOOSE_NEON(integer_loops)}}) {
    if (name == kernels.name && loops != nullptr) {
      return loops();
    }
  }
  return std::nullopt;
}

}  // namespace tiercel
#endif
