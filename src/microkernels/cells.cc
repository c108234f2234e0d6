#include "microkernels/cells.h"

#include "microkernels/by_name.h"
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/cells.cc"
#include <hwy/foreach_target.h>

#include "microkernels/transcendental-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

constexpr int kLstmGates = 4;
constexpr int kGruGates = 3;
// An LSTM's sums, the rows' states and a weight then fill 16 registers.
constexpr int kTileRows = 3;

HWY_INLINE Vector sigmoid(Vector x) { return gated(splat(1), x); }
HWY_INLINE Vector hyperbolic_tangent(Vector x) { return tanh_of_half(hn::Add(x, x)); }

/// The units of one block in a state, which is not padded.
struct Units {
  int64_t first;
  int64_t count;

  HWY_INLINE Vector read(const float* state) const {
    return count == kLanes ? load(state + first) : Part{count}.read(state + first);
  }

  HWY_INLINE void write(Vector value, float* state) const {
    count == kLanes ? store(value, state + first) : Part{count}.write(value, state + first);
  }
};

HWY_INLINE Vector finish_lstm(const float* sums, Units units, float* cell) {
  const auto sum = [&](int gate) HWY_ATTR { return load(sums + gate * kLanes); };
  const Vector admitted = hn::Mul(sigmoid(sum(0)), hyperbolic_tangent(sum(3)));
  const Vector kept = hn::MulAdd(sigmoid(sum(2)), units.read(cell), admitted);
  units.write(kept, cell);
  return hn::Mul(sigmoid(sum(1)), hyperbolic_tangent(kept));
}

HWY_INLINE Vector finish_gru(const float* sums, Vector projected, Vector previous) {
  const auto sum = [&](int gate) HWY_ATTR { return load(sums + gate * kLanes); };
  const Vector update = sigmoid(sum(0));
  const Vector candidate = hyperbolic_tangent(hn::MulAdd(sigmoid(sum(1)), sum(2), projected));
  return hn::MulAdd(hn::Sub(splat(1), update), candidate, hn::Mul(update, previous));
}

template <int kGates, int kRows>
HWY_NOINLINE void step_tile(const CellRows& job, int64_t block, int64_t first_row) {
  constexpr int64_t kWidth = kGates * kLanes;
  const Units units{block * kLanes, HWY_MIN(job.hidden - block * kLanes, kLanes)};
  const float* previous[kRows];
  Vector sums[kRows * kGates];
  TIERCEL_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const float* projected =
        job.projected + (first_row + row) * job.projected_stride + block * kWidth;
    previous[row] = job.previous + (first_row + row) * job.previous_stride;
    TIERCEL_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      const bool is_reset = kGates == kGruGates && gate == 2;
      sums[row * kGates + gate] =
          load(is_reset ? job.reset_bias + units.first : projected + gate * kLanes);
    }
  }
  const float* weights = job.weights + block * job.hidden * kWidth;
  for (int64_t unit = 0; unit < job.hidden; ++unit, advance(weights, kWidth)) {
    Vector states[kRows];
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      states[row] = splat(previous[row][unit]);
    }
    TIERCEL_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      const Vector weight = load(weights + gate * kLanes);
      TIERCEL_UNROLL
      for (int row = 0; row < kRows; ++row) {
        multiply_into(sums[row * kGates + gate], states[row], weight);
      }
    }
  }
  // The gates need the registers.
  HWY_ALIGN float totals[kRows * kWidth];
  TIERCEL_UNROLL
  for (int i = 0; i < kRows * kGates; ++i) {
    store(sums[i], totals + i * kLanes);
  }
  for (int64_t row = first_row; row < first_row + kRows; ++row) {
    const float* own = totals + (row - first_row) * kWidth;
    float* next = job.next + row * job.next_stride;
    if constexpr (kGates == kLstmGates) {
      units.write(finish_lstm(own, units, job.cell + row * job.cell_stride), next);
    } else {
      const float* input = job.projected + row * job.projected_stride + block * kWidth;
      const Vector state = units.read(job.previous + row * job.previous_stride);
      units.write(finish_gru(own, load(input + 2 * kLanes), state), next);
    }
  }
}

/// A block's weights stay in the cache while the rows go by.
template <int kGates>
void step(const CellRows& job) {
  for (int64_t block = job.first_block; block < job.end_block; ++block) {
    int64_t row = 0;
    for (; row + kTileRows <= job.rows; row += kTileRows) {
      step_tile<kGates, kTileRows>(job, block, row);
    }
    if (row + 2 == job.rows) {
      step_tile<kGates, 2>(job, block, row);
    } else if (row < job.rows) {
      step_tile<kGates, 1>(job, block, row);
    }
  }
}

}  // namespace

CellMicrokernels cell_loops() { return {step<kLstmGates>, step<kGruGates>}; }

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {

CellMicrokernels cell_microkernels(const Microkernels& kernels) {
  return TIERCEL_FOR_TARGET_OF(kernels, cell_loops)();
}

}  // namespace tiercel
#endif
