// Products in runs of 16-bit sums, for x86 without VNNI. Its instruction for pairs of bytes does
// twice the work of that for pairs of int16, but saturates, and sums of its results wrap. So both
// factors are measured, and the caller takes a run only where neither can happen.
// Highway includes this once for each target.
#if defined(TIERCEL_INTEGER_RUNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_INTEGER_RUNS_INL_H
#undef TIERCEL_INTEGER_RUNS_INL_H
#else
#define TIERCEL_INTEGER_RUNS_INL_H
#endif

#include "microkernels/integer_tile-inl.h"

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE::runs {

/// Sums of two neighbouring products of unsigned and signed bytes.
HWY_INLINE Halves multiply_bytes(Words row, Words weights) {
#if HWY_TARGET == HWY_AVX3
  return Halves{_mm512_maddubs_epi16(row.raw, weights.raw)};
#else
  return Halves{_mm256_maddubs_epi16(row.raw, weights.raw)};
#endif
}

/// Sums of two neighbouring products of int16.
template <class Factors>
HWY_INLINE auto multiply_halves(Factors a, Factors b) {
  const hn::RepartitionToWide<hn::DFromV<Factors>> wide;
  auto unused = hn::Zero(wide);
  return hn::ReorderWidenMulAccumulate(wide, a, b, hn::Zero(wide), unused);
}

template <class Values>
HWY_INLINE int32_t largest(Values values) {
  return hn::GetLane(hn::MaxOfLanes(hn::DFromV<Values>(), values));
}

/// The sum of the positive ones of two weights, or that of the negative ones if it is larger.
HWY_INLINE Halves reach_of(Halves even, Halves odd) {
  return hn::Max(hn::Max(hn::Abs(even), hn::Abs(odd)), hn::Abs(hn::Add(even, odd)));
}

inline void measure_panel(IntegerPanel& panel, int64_t depth) {
  const Words zero = hn::Zero(WordTag());
  Words norms[kRunSteps.size()] = {zero, zero, zero};
  Halves reach = as_halves(zero);
  for (int64_t first = 0; first < depth / 4; first += kRunSteps.back()) {
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      Words lower[kRunSteps.size()] = {zero, zero, zero};
      Words upper[kRunSteps.size()] = {zero, zero, zero};
      for (int64_t step = first; step < std::min(first + kRunSteps.back(), depth / 4); ++step) {
        const Words quads = load_words(panel.weights() + step * kStepBytes + vector * kVectorBytes);
        const Halves even = even_weights(quads);
        const Halves odd = odd_weights(quads);
        reach = hn::Max(reach, reach_of(even, odd));
        const Halves low = hn::InterleaveLower(HalfTag(), even, odd);
        const Halves high = hn::InterleaveUpper(HalfTag(), even, odd);
        TIERCEL_UNROLL
        for (size_t i = 0; i < kRunSteps.size(); ++i) {
          const bool starts = step % kRunSteps[i] == 0;
          lower[i] = hn::Add(starts ? zero : lower[i], multiply_halves(low, low));
          upper[i] = hn::Add(starts ? zero : upper[i], multiply_halves(high, high));
          norms[i] = hn::Max(norms[i], hn::Max(lower[i], upper[i]));
        }
      }
    }
  }
  panel.norms = {largest(norms[0]), largest(norms[1]), largest(norms[2])};
  panel.pair_reach = largest(reach);
}

inline RunNorms measure_rows(const ByteRows& rows) {
  static_assert(kRunSteps == std::array<int64_t, 3>{2, 4, 8});
  const hn::CappedTag<uint8_t, kRunDepth> bytes;
  const hn::Repartition<int16_t, decltype(bytes)> halves;
  const hn::Repartition<int32_t, decltype(bytes)> words;
  const hn::Repartition<int64_t, decltype(bytes)> steps;
  const auto zero_point = hn::Set(halves, static_cast<int16_t>(rows.zero_point));
  // Each 64 bits of the result are for one step: the squares in the two halves of its quad.
  const auto square = [&](auto widened) HWY_ATTR {
    const auto factors = hn::Sub(hn::BitCast(halves, widened), zero_point);
    return hn::BitCast(steps, multiply_halves(factors, factors));
  };
  auto of_two = hn::Zero(words);
  auto of_four = of_two;
  auto of_eight = of_two;
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t at = 0; at < rows.length; at += kRunDepth) {
      const auto run = hn::LoadU(bytes, rows.data + row * rows.stride + at);
      const auto low = square(hn::InterleaveLower(bytes, run, hn::Zero(bytes)));
      const auto high = square(hn::InterleaveUpper(bytes, run, hn::Zero(bytes)));
      const auto two = hn::Add(hn::BitCast(words, hn::InterleaveLower(steps, low, high)),
                               hn::BitCast(words, hn::InterleaveUpper(steps, low, high)));
      const auto four = hn::Add(two, hn::Shuffle1032(two));
      of_two = hn::Max(of_two, two);
      of_four = hn::Max(of_four, four);
      of_eight = hn::Max(of_eight, hn::Add(four, hn::SwapAdjacentBlocks(four)));
    }
  }
  return {largest(of_two), largest(of_four), largest(of_eight)};
}

inline void sum_zero_point(const IntegerPanel& panel, int64_t depth, int32_t zero_point,
                           int16_t* offsets) {
  const Words row = hn::BitCast(
      WordTag(), hn::Set(hn::Repartition<uint8_t, WordTag>(), static_cast<uint8_t>(zero_point)));
  Halves sums[kPanelVectors] = {hn::Zero(HalfTag()), hn::Zero(HalfTag())};
  const int8_t* weights = panel.weights();
  for (int64_t at = 0; at <= depth; at += 8, weights += 2 * kStepBytes) {
    TIERCEL_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector, offsets += 2 * kLanes) {
      hn::StoreU(sums[vector], HalfTag(), offsets);
      for (int step = 0; step < 2 && at < depth; ++step) {
        const Words quads = load_words(weights + step * kStepBytes + vector * kVectorBytes);
        sums[vector] = hn::Add(sums[vector], multiply_bytes(row, quads));
      }
    }
  }
}

/// With intrinsics, GCC would make all the products of a step first, and run out of registers.
struct RunSum {
  Halves value;

  HWY_INLINE void start(Words row, Words weights) {
    decltype(value.raw) products;
    asm("vpmaddubsw %2, %1, %0" : "=v"(products) : "v"(row.raw), "v"(weights.raw));
    value.raw = products;
  }

  HWY_INLINE void subtract(Halves excess) {
    auto sums = value.raw;
    asm("vpsubw %1, %0, %0" : "+v"(sums) : "v"(excess.raw));
    value.raw = sums;
  }

  HWY_INLINE void add(Words row, Words weights) {
    auto sums = value.raw;
    decltype(sums) products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(sums), "=&v"(products)
        : "v"(row.raw), "v"(weights.raw));
    value.raw = sums;
  }
};

/// Takes off what the zero point has added. The sums may wrap on the way, but not in the end.
template <int kRows>
HWY_INLINE void take_off_offsets(RunSum (&sums)[kRows][kPanelVectors], const int16_t* offsets,
                                 int64_t steps) {
  TIERCEL_UNROLL
  for (int vector = 0; vector < kPanelVectors; ++vector, offsets += 2 * kLanes) {
    const Halves excess = hn::Sub(hn::LoadU(HalfTag(), offsets + steps * kPanelColumns),
                                  hn::LoadU(HalfTag(), offsets));
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      sums[row][vector].subtract(excess);
    }
  }
}

/// Adds a run to the totals of a tile. It has no branch, since one would make GCC move the sums
/// from register to register.
template <int kRows, int kSteps, bool kHasOffsets>
HWY_INLINE void add_run(const TileRows& rows, const int8_t* weights, const int16_t* offsets,
                        int32_t* totals) {
  RunSum sums[kRows][kPanelVectors];
  multiply_step<true>(sums, rows, weights);
  TIERCEL_UNROLL
  for (int step = 1; step < kSteps; ++step) {
    multiply_step(sums, rows, weights, step);
  }
  if constexpr (kHasOffsets) {
    take_off_offsets(sums, offsets, kSteps);
  }
  const Halves ones = hn::Set(HalfTag(), 1);
  TIERCEL_UNROLL
  for (int i = 0; i < kRows * kPanelVectors; ++i) {
    const Words run = multiply_halves(sums[i / kPanelVectors][i % kPanelVectors].value, ones);
    int32_t* const total = totals + place_in_tile(i);
    hn::StoreU(hn::Add(run, load_words(total)), WordTag(), total);
  }
}

/// Part of a product, in whole tiles and whole runs.
struct Stretch {
  int64_t first_row;
  int64_t end_row;
  int64_t first_step;
  int64_t end_step;
};

template <int kRows, int kSteps, bool kHasOffsets>
HWY_NOINLINE void multiply_runs(const QuadProduct& product, const RunPlan& plan, Stretch stretch) {
  const int8_t* const end = product.panel->weights() + stretch.end_step * kStepBytes;
  const int64_t ahead_step = std::min(kSteps, 4) * plan.ahead_step;
  const int8_t* ahead = plan.ahead;
  for (int64_t row = stretch.first_row; row < stretch.end_row; row += kRows) {
    const int64_t stride = product.rows.stride;
    TileRows rows(product.rows.data + row * stride + 4 * stretch.first_step, stride);
    const int8_t* weights = product.panel->weights() + stretch.first_step * kStepBytes;
    const int16_t* offsets =
        kHasOffsets ? plan.offsets + stretch.first_step * kPanelColumns : nullptr;
    int32_t* const totals = product.sums + row * kIntegerColumns;
    TIERCEL_UNROLL
    for (int i = 0; i < kRows * kPanelVectors; ++i) {
      if (stretch.first_step == 0) {
        hn::StoreU(hn::Zero(WordTag()), WordTag(), totals + place_in_tile(i));
      }
    }
    for (; weights != end; advance(weights, kSteps * kStepBytes), rows.move_on(kSteps)) {
      TIERCEL_UNROLL
      for (int step = 0; step < kSteps; step += 4, advance(ahead, ahead_step)) {
        __builtin_prefetch(ahead);
      }
      add_run<kRows, kSteps, kHasOffsets>(rows, weights, offsets, totals);
      offsets += kHasOffsets ? kSteps * kPanelColumns : 0;
    }
  }
}

/// Takes the longest runs that are allowed, and the shortest for the rest. Returns the end of the
/// whole tiles from row `first` on.
template <int kRows, bool kHasOffsets>
HWY_INLINE int64_t multiply_tiles(const QuadProduct& product, const RunPlan& plan, int64_t first) {
  const int64_t end = first + (product.rows.count - first) / kRows * kRows;
  if (first == end) {
    return end;
  }
  const int64_t steps = (product.rows.length + 7) / 8 * 2;
  const int64_t in_long_runs = plan.steps > 2 ? steps & -plan.steps : 0;
  if (plan.steps == 8) {
    multiply_runs<kRows, 8, kHasOffsets>(product, plan, {first, end, 0, in_long_runs});
  } else if (plan.steps == 4) {
    multiply_runs<kRows, 4, kHasOffsets>(product, plan, {first, end, 0, in_long_runs});
  }
  if (in_long_runs < steps) {
    multiply_runs<kRows, 2, kHasOffsets>(product, plan, {first, end, in_long_runs, steps});
  }
  return end;
}

template <bool kHasOffsets>
void multiply_rows(const QuadProduct& product, const RunPlan& plan) {
  const int64_t rest = multiply_tiles<kIntegerTileRows, kHasOffsets>(product, plan, 0);
  multiply_tiles<1, kHasOffsets>(product, plan,
                                 multiply_tiles<2, kHasOffsets>(product, plan, rest));
}

inline void multiply(const QuadProduct& product, const RunPlan& plan) {
  plan.offsets != nullptr ? multiply_rows<true>(product, plan)
                          : multiply_rows<false>(product, plan);
}

inline constexpr RunLoops kLoops{measure_panel, measure_rows, sum_zero_point, multiply};

}  // namespace tiercel::HWY_NAMESPACE::runs
HWY_AFTER_NAMESPACE();
#endif

#endif
