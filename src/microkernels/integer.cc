// Products of int16 pairs into 32-bit sums. Unlike the instructions for pairs of bytes, these never
// saturate.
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

void widen(const ByteRows& bytes) { widen_rows(bytes); }
void multiply_depthwise(const DepthwiseTile& tile) { multiply_depthwise_tile(tile); }
void requantize(const Requantization& job) { requantize_rows(job); }

}  // namespace

IntegerLoops integer_loops() {
  return {kVectors * kLanes, widen, multiply, multiply_depthwise, requantize};
}

#endif
}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {

std::optional<IntegerLoops> integer_microkernels(const Microkernels& kernels) {
  using Entry = std::pair<std::string_view, IntegerLoops (*)()>;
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
