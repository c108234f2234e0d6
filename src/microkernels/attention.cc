// Attention with a query in each lane, so that heads of only a few elements still fill the vectors.
// Keys come in stretches, and each rescales what the earlier ones have summed.
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/attention.cc"
#include <hwy/foreach_target.h>

#include "microkernels/transcendental-inl.h"
#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

constexpr int kWide = kAttentionVectors;
constexpr int64_t kQueries = kWide * kLanes;
constexpr int kTile = 4;
constexpr int64_t kStretch = 128;

/// A number for each query.
using Line = float[kQueries];

struct State {
  HWY_ALIGN Line queries[kNarrowHead];
  HWY_ALIGN Line sums[kNarrowHead] = {};
  HWY_ALIGN Line scores[kStretch];
  HWY_ALIGN Line totals = {};
  HWY_ALIGN Line highest;
};

/// Adds to sums[i] the lines, each times its own factor from `factors[i]`.
HWY_INLINE void accumulate(const Line* lines, int64_t count, const float* const* factors,
                           int64_t step, Vector (&sums)[kTile][kWide]) {
  for (int64_t line = 0; line < count; ++line) {
    Vector own[kWide];
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      own[v] = load(lines[line] + v * kLanes);
    }
    TIERCEL_UNROLL
    for (int i = 0; i < kTile; ++i) {
      const Vector factor = splat(factors[i][line * step]);
      TIERCEL_UNROLL
      for (int v = 0; v < kWide; ++v) {
        multiply_into(sums[i][v], own[v], factor);
      }
    }
  }
}

/// Visits the sums for each of `count` items, a tile at a time. The last item fills up its tile.
template <class Visit>
HWY_INLINE void for_each_sum(const Line* lines, int64_t line_count, const float* factors,
                             std::array<int64_t, 2> steps, int64_t count, Visit visit) {
  const auto [item_step, line_step] = steps;
  for (int64_t first = 0; first < count; first += kTile) {
    const float* own[kTile];
    Vector sums[kTile][kWide];
    TIERCEL_UNROLL
    for (int i = 0; i < kTile; ++i) {
      own[i] = factors + HWY_MIN(first + i, count - 1) * item_step;
      TIERCEL_UNROLL
      for (Vector& sum : sums[i]) {
        sum = splat(0);
      }
    }
    accumulate(lines, line_count, own, line_step, sums);
    TIERCEL_UNROLL
    for (int i = 0; i < kTile; ++i) {
      TIERCEL_UNROLL
      for (int v = 0; v < kWide; ++v) {
        visit(first + i, v, sums[i][v]);
      }
    }
  }
}

/// e^x for x <= 0. What is too small to count beside the highest score's 1 becomes 0, since
/// subnormal weights would slow the sums.
HWY_INLINE Vector weight_of(Vector x) {
  const Power<> power(max_or_second(splat(-88), x), kExponentBias);
  return hn::Mul(power.fraction(), power_of_two(power.exponent));
}

HWY_INLINE void attend_to_stretch(const NarrowAttention& task, int64_t first, State& state) {
  const int64_t count = HWY_MIN(kStretch, task.key_count - first);
  Vector highest[kWide];
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    highest[v] = load(state.highest + v * kLanes);
  }
  for_each_sum(state.queries, task.depth, task.keys + first * task.depth, {task.depth, 1}, count,
               [&](int64_t key, int v, Vector score) HWY_ATTR {
                 store(score, state.scores[key] + v * kLanes);
                 highest[v] = max_or_second(score, highest[v]);
               });
  Vector fading[kWide];
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    const int64_t at = v * kLanes;
    fading[v] = weight_of(hn::Sub(load(state.highest + at), highest[v]));
    store(highest[v], state.highest + at);
    Vector total = splat(0);
#pragma GCC unroll 4
    for (int64_t key = 0; key < count; ++key) {
      const Vector weight = weight_of(hn::Sub(load(state.scores[key] + at), highest[v]));
      store(weight, state.scores[key] + at);
      total = hn::Add(total, weight);
    }
    store(hn::MulAdd(load(state.totals + at), fading[v], total), state.totals + at);
  }
  for_each_sum(state.scores, count, task.values + first * task.value_depth, {1, task.value_depth},
               task.value_depth, [&](int64_t column, int v, Vector sum) HWY_ATTR {
                 float* kept = state.sums[column] + v * kLanes;
                 store(hn::MulAdd(load(kept), fading[v], sum), kept);
               });
}

void attend(const NarrowAttention& given) {
  const NarrowAttention task = given;
  State state;
  for (int64_t query = 0; query < kQueries; ++query) {
    const float* own = task.queries + HWY_MIN(query, task.query_count - 1) * task.depth;
    for (int64_t i = 0; i < task.depth; ++i) {
      state.queries[i][query] = own[i] * task.scale;
    }
    // Finite, so that keys which all score -infinity do not spoil those after them.
    state.highest[query] = std::numeric_limits<float>::lowest();
  }
  for (int64_t first = 0; first < task.key_count; first += kStretch) {
    attend_to_stretch(task, first, state);
  }
  for (int64_t query = 0; query < task.query_count; ++query) {
    for (int64_t i = 0; i < task.value_depth; ++i) {
      task.output[query * task.value_depth + i] = state.sums[i][query] / state.totals[query];
    }
  }
}

}  // namespace

void install_attention(Microkernels& table) { table.narrow_attention = attend; }

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_attention)
}
#endif
