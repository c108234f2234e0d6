// Attention with a query in each lane. Keys and values are then only broadcast, so they need no
// packing, the softmax needs no sum across lanes, and heads of any depth fill the vectors.
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/attention.cc"
#include <hwy/foreach_target.h>

#include "microkernels/attention_few-inl.h"
#include "microkernels/by_name.h"
#include "microkernels/load_wide-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

constexpr bool kHasManyRegisters = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON;

/// How many keys, or columns of values, a tile has beside kWide vectors of queries.
template <int kWide>
constexpr int kTile = kWide == 1 || kHasManyRegisters ? 8 : 4;

HWY_INLINE int64_t vectors_of(const QueryStrip& strip) {
  return (strip.rows + kLanes - 1) / kLanes;
}

#if HWY_TARGET != HWY_SCALAR
/// Transposes the four vectors' first four lanes, their next four, and so on.
HWY_INLINE void transpose_quads(Vector (&lines)[4]) {
  const auto low = [](Vector a, Vector b) HWY_ATTR { return hn::InterleaveLower(Floats(), a, b); };
  const auto high = [](Vector a, Vector b) HWY_ATTR { return hn::InterleaveUpper(Floats(), a, b); };
  const Vector lows[] = {low(lines[0], lines[2]), low(lines[1], lines[3])};
  const Vector highs[] = {high(lines[0], lines[2]), high(lines[1], lines[3])};
  lines[0] = low(lows[0], lows[1]);
  lines[1] = high(lows[0], lows[1]);
  lines[2] = low(highs[0], highs[1]);
  lines[3] = high(highs[0], highs[1]);
}

/// Four numbers from every fourth row.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const float* const* rows, int64_t column) {
  if constexpr (constexpr size_t kHalf = hn::MaxLanes(Tag()) / 2; kHalf >= 4) {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, rows + kHalf, column), load_quads(half, rows, column));
  } else {
    return hn::LoadU(tag, *rows + column);
  }
}

template <class Tag>
HWY_INLINE void store_quads(Tag tag, hn::Vec<Tag> value, float* const* rows, int64_t column) {
  if constexpr (constexpr size_t kHalf = hn::MaxLanes(Tag()) / 2; kHalf >= 4) {
    const hn::Half<Tag> half;
    store_quads(half, hn::LowerHalf(half, value), rows, column);
    store_quads(half, hn::UpperHalf(half, value), rows + kHalf, column);
  } else {
    hn::StoreU(value, tag, *rows + column);
  }
}
#endif

/// Visits the first `count` columns of the rows, one of each query, as vectors and with their place
/// in an array of [column][query]. The last query fills up its vector.
template <class Visit>
HWY_INLINE void for_each_column(const QueryStrip& strip, const float* const* rows, int64_t count,
                                Visit visit) {
  const int64_t width = vectors_of(strip) * kLanes;
  for (int64_t first = 0; first < width; first += kLanes) {
    const float* own[kLanes];
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      own[lane] = rows[HWY_MIN(first + lane, strip.rows - 1)];
    }
    int64_t column = 0;
#if HWY_TARGET != HWY_SCALAR
    for (; column + 4 <= count; column += 4) {
      Vector lines[4];
      TIERCEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        lines[i] = load_quads(Floats(), own + i, column);
      }
      transpose_quads(lines);
      TIERCEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        visit(lines[i], (column + i) * width + first);
      }
    }
#endif
    for (; column < count; ++column) {
      float lanes[kLanes];
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        lanes[lane] = own[lane][column];
      }
      visit(load(lanes), column * width + first);
    }
  }
}

void begin(const QueryStrip& strip, const float* const* queries, float scale) {
  for_each_column(strip, queries, strip.depth,
                  [scale, kept = strip.queries](Vector line, int64_t at)
                      HWY_ATTR { store(hn::Mul(line, splat(scale)), kept + at); });
  const int64_t lines = (strip.value_depth + kTile<1> - 1) / kTile<1> * kTile<1>;
  std::fill_n(strip.sums, lines * vectors_of(strip) * kLanes, 0.0F);
}

void add_biases(const QueryStrip& strip, const float* const* biases, int64_t count, float* scores) {
  for_each_column(strip, biases, count, [scores](Vector line, int64_t at) HWY_ATTR {
    store(hn::Add(load(scores + at), line), scores + at);
  });
}

void finish(const QueryStrip& given, float* const* results) {
  const QueryStrip strip = given;
  const int64_t width = vectors_of(strip) * kLanes;
  for (int64_t first = 0; first < width; first += kLanes) {
    const int64_t rows = HWY_MIN(kLanes, strip.rows - first);
    const Vector shares = hn::Div(splat(1), load(strip.totals + first));
    const float* sums = strip.sums + first;
    int64_t column = 0;
#if HWY_TARGET != HWY_SCALAR
    float unwanted[4];
    for (; column + 4 <= strip.value_depth; column += 4) {
      Vector lines[4];
      TIERCEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        lines[i] = hn::Mul(load(sums + (column + i) * width), shares);
      }
      transpose_quads(lines);
      float* own[kLanes];
      TIERCEL_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        own[lane] = lane < rows ? results[first + lane] + column : unwanted;
      }
      TIERCEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        store_quads(Floats(), lines[i], own + i, 0);
      }
    }
#endif
    for (; column < strip.value_depth; ++column) {
      float lanes[kLanes];
      store(hn::Mul(load(sums + column * width), shares), lanes);
      for (int64_t lane = 0; lane < rows; ++lane) {
        results[first + lane][column] = lanes[lane];
      }
    }
  }
}

/// Numbers that are broadcast: one for each item of a tile and each line of queries.
struct Factors {
  const float* data;
  int64_t items;
  int64_t item_step;
  int64_t lines;
  int64_t line_step;
};

/// For each item of the tile from `first` on, visits the sum of the lines times their factors. The
/// last item fills up its tile.
template <int kWide, class Visit>
HWY_INLINE void multiply_tile(const float* lines, const Factors& factors, int64_t first,
                              Prefetcher<kTile<kWide>>& prefetch, Visit visit) {
  constexpr int kItems = kTile<kWide>;
  const float* own[kItems];
  Vector sums[kItems][kWide];
  TIERCEL_UNROLL
  for (int i = 0; i < kItems; ++i) {
    own[i] = factors.data + HWY_MIN(first + i, factors.items - 1) * factors.item_step;
    advance(own[i], 0);
    TIERCEL_UNROLL
    for (Vector& sum : sums[i]) {
      sum = splat(0);
    }
  }
  const float* const end = lines + factors.lines * kWide * kLanes;
#pragma GCC unroll 2
  for (int64_t at = 0; lines != end; lines += kWide * kLanes, advance(at, factors.line_step)) {
    if constexpr (kWide == 1) {
      prefetch();
    }
    Vector line[kWide];
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      line[v] = load(lines + v * kLanes);
    }
    TIERCEL_UNROLL
    for (int i = 0; i < kItems; ++i) {
      const Vector factor = splat(own[i][at]);
      TIERCEL_UNROLL
      for (int v = 0; v < kWide; ++v) {
        multiply_into(sums[i][v], line[v], factor);
      }
    }
  }
  TIERCEL_UNROLL
  for (int i = 0; i < kItems * kWide; ++i) {
    visit(sums[i / kWide][i % kWide], (first * kWide + i) * kLanes, i % kWide);
  }
}

template <int kWide>
HWY_NOINLINE void score_vectors(const QueryStrip strip, const BlockStep step) {
  const Factors keys{step.block.data, step.block.count, step.block.stride, strip.depth, 1};
  Prefetcher<kTile<kWide>> prefetch(step.ahead, strip.value_depth, step.scores);
  for (int64_t first = 0; first < keys.items; first += kTile<kWide>) {
    if (kWide > 1 || !prefetch.is_active()) {
      prefetch_rows(step.ahead, first, first + kTile<kWide>, strip.value_depth);
    }
    multiply_tile<kWide>(strip.queries, keys, first, prefetch,
                         [&](Vector sum, int64_t at, int)
                             HWY_ATTR { store(sum, step.scores + at); });
  }
}

void score(const QueryStrip& strip, const BlockStep& keys) {
  with_count<kStripVectors>(vectors_of(strip),
                            [&](auto wide) HWY_ATTR { score_vectors<wide()>(strip, keys); });
}

/// Turns the scores into weights. `fading` is what the earlier sums must be multiplied by.
template <int kWide>
HWY_NOINLINE void weigh(const QueryStrip& strip, float* scores, int64_t count, float* fading) {
  constexpr int kKeys = kWide == 1 ? 4 : 2;
  constexpr int64_t kWidth = kWide * kLanes;
  float* const end = scores + (count + kKeys - 1) / kKeys * kKeys * kWidth;
  std::fill(scores + count * kWidth, end, -kInfinity);
  Vector highest[kWide];
  Vector totals[kWide];
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    highest[v] = load(strip.highest + v * kLanes);
  }
  for (const float* at = scores; at != end; at += kKeys * kWidth) {
    TIERCEL_UNROLL
    for (int i = 0; i < kKeys * kWide; ++i) {
      highest[i % kWide] = max_or_second(load(at + i * kLanes), highest[i % kWide]);
    }
  }
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    totals[v] = hn::Sub(load(strip.highest + v * kLanes), highest[v]);
    store(highest[v], strip.highest + v * kLanes);
  }
  exponentiate(totals);
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    store(totals[v], fading + v * kLanes);
    totals[v] = splat(0);
  }
  for (float* at = scores; at != end; at += kKeys * kWidth) {
    Vector weights[kKeys * kWide];
    TIERCEL_UNROLL
    for (int i = 0; i < kKeys * kWide; ++i) {
      weights[i] = hn::Sub(load(at + i * kLanes), highest[i % kWide]);
    }
    exponentiate(weights);
    TIERCEL_UNROLL
    for (int i = 0; i < kKeys * kWide; ++i) {
      store(weights[i], at + i * kLanes);
      totals[i % kWide] = hn::Add(totals[i % kWide], weights[i]);
    }
  }
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    float* kept = strip.totals + v * kLanes;
    store(hn::MulAdd(load(kept), load(fading + v * kLanes), totals[v]), kept);
  }
}

template <int kWide>
HWY_NOINLINE void absorb_vectors(const QueryStrip strip, const BlockStep step) {
  float fading[kWide * kLanes];
  weigh<kWide>(strip, step.scores, step.block.count, fading);
  const Factors values{step.block.data, strip.value_depth, 1, step.block.count, step.block.stride};
  Prefetcher<kTile<kWide>> prefetch(step.ahead, strip.depth, step.scores);
  const int64_t rows_ahead = step.ahead.count * kTile<kWide> / values.items + 1;
  for (int64_t first = 0, row = 0; first < values.items; first += kTile<kWide>, row += rows_ahead) {
    if (kWide > 1 || !prefetch.is_active()) {
      prefetch_rows(step.ahead, row, row + rows_ahead, strip.depth);
    }
    multiply_tile<kWide>(
        step.scores, values, first, prefetch, [&](Vector sum, int64_t at, int v) HWY_ATTR {
          store(hn::MulAdd(load(strip.sums + at), load(fading + v * kLanes), sum), strip.sums + at);
        });
  }
}

void absorb(const QueryStrip& strip, const BlockStep& values) {
  with_count<kStripVectors>(vectors_of(strip),
                            [&](auto wide) HWY_ATTR { absorb_vectors<wide()>(strip, values); });
}

template <class Element>
void copy_block(const BlockCopy& given) {
  const BlockCopy copy = given;
  for (int64_t row = 0; row < copy.count; ++row) {
    const Element* source = static_cast<const Element*>(copy.source) + row * copy.source_stride;
    for (int64_t at = 0; at < copy.depth; at += kLanes) {
      store(load_wide(source + at), copy.target + row * copy.target_stride + at);
    }
  }
}

}  // namespace

AttentionMicrokernels attention_loops() {
  return {{few_queries::begin, few_queries::score, few_queries::add_biases, few_queries::absorb,
           few_queries::finish},
          {begin, score, add_biases, absorb, finish},
          copy_block<float>,
          copy_block<hwy::float16_t>,
          copy_block<hwy::bfloat16_t>};
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {

AttentionMicrokernels attention_microkernels(const Microkernels& kernels) {
  return TIERCEL_FOR_TARGET_OF(kernels, attention_loops)();
}

}  // namespace tiercel
#endif
