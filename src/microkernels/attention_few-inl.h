// Attention for a few queries, as in decoding, where reading the keys and values is the cost. All
// the queries share one read of them. Highway includes this once for each target.
#if defined(TIERCEL_ATTENTION_FEW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIERCEL_ATTENTION_FEW_INL_H
#undef TIERCEL_ATTENTION_FEW_INL_H
#else
#define TIERCEL_ATTENTION_FEW_INL_H
#endif

#include <algorithm>

#include "microkernels/attention_weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE::few_queries {

/// The length of a row of the strip's queries or sums.
HWY_INLINE int64_t padded(int64_t depth) { return (depth + kLanes - 1) / kLanes * kLanes; }

HWY_INLINE void scale_row(const float* source, int64_t count, float factor, float* target) {
  for (int64_t at = 0; at < count; ++at) {
    target[at] = source[at] * factor;
  }
}

inline void begin(const QueryStrip& strip, const float* const* queries, float scale) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    float* own = strip.queries + row * padded(strip.depth);
    scale_row(queries[row], strip.depth, scale, own);
    std::fill(own + strip.depth, own + padded(strip.depth), 0.0F);
  }
  std::fill_n(strip.sums, strip.rows * padded(strip.value_depth), 0.0F);
}

template <int kRows, int kKeys, class Access>
HWY_INLINE void add_products(const QueryStrip& strip, const float* const (&keys)[kKeys], int64_t at,
                             Access access, Vector (&sums)[kRows][kKeys]) {
  Vector queries[kRows];
  TIERCEL_UNROLL
  for (int row = 0; row < kRows; ++row) {
    queries[row] = load(strip.queries + row * padded(strip.depth) + at);
  }
  TIERCEL_UNROLL
  for (int key = 0; key < kKeys; ++key) {
    const Vector own = access.read(keys[key] + at);
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      multiply_into(sums[row][key], own, queries[row]);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
/// Adds up the vector's groups of four lanes.
template <class Tag>
HWY_INLINE void store_sum_of_quads(Tag tag, hn::Vec<Tag> value, float* target) {
  if constexpr (hn::MaxLanes(Tag()) > 4) {
    const hn::Half<Tag> half;
    store_sum_of_quads(half, hn::Add(hn::LowerHalf(half, value), hn::UpperHalf(half, value)),
                       target);
  } else {
    hn::StoreU(value, tag, target);
  }
}
#endif

/// Stores the sum of each vector's lanes.
HWY_INLINE void store_sums(const Vector (&vectors)[4], float* target) {
#if HWY_TARGET != HWY_SCALAR
  const auto fold = [](Vector a, Vector b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(Floats(), a, b), hn::InterleaveUpper(Floats(), a, b));
  };
  store_sum_of_quads(Floats(), fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3])),
                     target);
#else
  for (int i = 0; i < 4; ++i) {
    target[i] = hn::GetLane(vectors[i]);
  }
#endif
}

// The last key fills up its tile.
template <int kRows>
HWY_NOINLINE void score_rows(const QueryStrip strip, const BlockStep step) {
  constexpr int kKeys = 4;
  const HeadBlock& block = step.block;
  Prefetcher<kKeys * kLanes> prefetch(step.ahead, strip.value_depth, step.scores);
  for (int64_t first = 0; first < block.count; first += kKeys) {
    if (!prefetch.is_active()) {
      prefetch_rows(step.ahead, first, first + kKeys, strip.value_depth);
    }
    const float* keys[kKeys];
    Vector sums[kRows][kKeys];
    TIERCEL_UNROLL
    for (int key = 0; key < kKeys; ++key) {
      keys[key] = block.data + HWY_MIN(first + key, block.count - 1) * block.stride;
      advance(keys[key], 0);
      TIERCEL_UNROLL
      for (int row = 0; row < kRows; ++row) {
        sums[row][key] = splat(0);
      }
    }
    int64_t at = 0;
    for (; at + kLanes <= strip.depth; at += kLanes) {
      prefetch();
      add_products(strip, keys, at, Whole(), sums);
    }
    if (at < strip.depth) {
      add_products(strip, keys, at, Part{strip.depth - at}, sums);
    }
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      store_sums(sums[row], step.scores + row * kBlockKeys + first);
    }
  }
}

inline void score(const QueryStrip& strip, const BlockStep& keys) {
  with_count<kFewQueries>(strip.rows, [&](auto rows) HWY_ATTR { score_rows<rows()>(strip, keys); });
}

inline void add_biases(const QueryStrip& strip, const float* const* biases, int64_t count,
                       float* scores) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    for (int64_t key = 0; key < count; ++key) {
      scores[row * kBlockKeys + key] += biases[row][key];
    }
  }
}

/// Turns a query's scores into weights, and fades its sums to match.
inline void weigh(const QueryStrip& strip, int64_t row, float* scores, int64_t count) {
  constexpr int kAtOnce = 4;
  const int64_t end = padded((count + kAtOnce - 1) / kAtOnce) * kAtOnce;
  std::fill(scores + count, scores + end, -kInfinity);
  Vector highest = splat(strip.highest[row]);
  for (int64_t key = 0; key < end; key += kLanes) {
    highest = max_or_second(load(scores + key), highest);
  }
  highest = hn::MaxOfLanes(Floats(), highest);
  Vector total = splat(0);
  for (int64_t key = 0; key < end; key += kAtOnce * kLanes) {
    Vector weights[kAtOnce];
    TIERCEL_UNROLL
    for (int v = 0; v < kAtOnce; ++v) {
      weights[v] = hn::Sub(load(scores + key + v * kLanes), highest);
    }
    exponentiate(weights);
    TIERCEL_UNROLL
    for (int v = 0; v < kAtOnce; ++v) {
      store(weights[v], scores + key + v * kLanes);
      total = hn::Add(total, weights[v]);
    }
  }
  Vector fading[] = {hn::Sub(splat(strip.highest[row]), highest)};
  exponentiate(fading);
  strip.highest[row] = hn::GetLane(highest);
  strip.totals[row] =
      strip.totals[row] * hn::GetLane(fading[0]) + hn::GetLane(hn::SumOfLanes(Floats(), total));
  float* sums = strip.sums + row * padded(strip.value_depth);
  for (int64_t at = 0; at < strip.value_depth; at += kLanes) {
    store(hn::Mul(load(sums + at), fading[0]), sums + at);
  }
}

/// Adds the weighted values to kWide vectors of each query's sums, from the column `at` on.
template <int kRows, int kWide, class Access, class Prefetch>
HWY_INLINE void add_values(const QueryStrip& strip, const BlockStep& step, int64_t at,
                           Access access, Prefetch& prefetch) {
  const auto kept = [&](int i) HWY_ATTR {
    return strip.sums + i / kWide * padded(strip.value_depth) + at + i % kWide * kLanes;
  };
  Vector sums[kRows * kWide];
  TIERCEL_UNROLL
  for (Vector& sum : sums) {
    sum = splat(0);
  }
  for (int64_t key = 0; key < step.block.count; ++key) {
    const float* values = step.block.data + key * step.block.stride + at;
    prefetch();
    Vector weights[kRows];
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      weights[row] = splat(step.scores[row * kBlockKeys + key]);
    }
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      const Vector value = access.read(values + v * kLanes);
      TIERCEL_UNROLL
      for (int row = 0; row < kRows; ++row) {
        multiply_into(sums[row * kWide + v], value, weights[row]);
      }
    }
  }
  TIERCEL_UNROLL
  for (int i = 0; i < kRows * kWide; ++i) {
    store(hn::Add(load(kept(i)), sums[i]), kept(i));
  }
}

template <int kRows>
HWY_NOINLINE void absorb_rows(const QueryStrip strip, const BlockStep step) {
  constexpr int kWide = 4;
  Prefetcher<kWide * kLanes> prefetch(step.ahead, strip.depth, step.scores);
  int64_t at = 0;
  for (; at + kWide * kLanes <= strip.value_depth; at += kWide * kLanes) {
    add_values<kRows, kWide>(strip, step, at, Whole(), prefetch);
  }
  for (; at + kLanes <= strip.value_depth; at += kLanes) {
    add_values<kRows, 1>(strip, step, at, Whole(), prefetch);
  }
  if (at < strip.value_depth) {
    add_values<kRows, 1>(strip, step, at, Part{strip.value_depth - at}, prefetch);
  }
}

inline void absorb(const QueryStrip& strip, const BlockStep& values) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    weigh(strip, row, values.scores + row * kBlockKeys, values.block.count);
  }
  with_count<kFewQueries>(strip.rows,
                          [&](auto rows) HWY_ATTR { absorb_rows<rows()>(strip, values); });
}

inline void finish(const QueryStrip& strip, float* const* results) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    const float* sums = strip.sums + row * padded(strip.value_depth);
    scale_row(sums, strip.value_depth, 1 / strip.totals[row], results[row]);
  }
}

}  // namespace tiercel::HWY_NAMESPACE::few_queries
HWY_AFTER_NAMESPACE();

#endif
