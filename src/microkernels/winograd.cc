// Winograd's transforms, worked out at compile time from their points, and the product between.
#include "microkernels/winograd.h"

#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/winograd.cc"
#include <hwy/foreach_target.h>

#include "microkernels/vector-inl.h"
#include "microkernels/winograd_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

constexpr int kMaxPairs = 3;

/// Perhaps zero, then pairs a and -a, which share half of their arithmetic, and then infinity.
struct Points {
  int zeros;
  int pairs;
  std::array<float, kMaxPairs> magnitudes;
  double error_gain;

  constexpr int size() const { return zeros + 2 * pairs + 1; }
};

// Magnitudes on either side of 1 keep the rounding error smallest. They have few bits, so the
// constants that follow from them are exact.
constexpr std::array<Points, 6> kPoints{{{0, 0, {}, 1},
                                         {1, 1, {1}, 1.3},
                                         {0, 2, {0.4375F, 1.25F}, 1.8},
                                         {1, 2, {0.625F, 1.5F}, 2.9},
                                         {0, 3, {0.25F, 0.875F, 1.75F}, 4.3},
                                         {1, 3, {0.5F, 1, 2}, 6.8}}};

struct Constants {
  /// Row p is the product of (z - a * a) over every pair but p, from its lowest power up. The row
  /// after the last pair's leaves none out.
  float polynomials[kMaxPairs + 1][kMaxPairs + 1] = {};
  float powers[kMaxPairs][kMaxWinogradSize] = {};

  explicit constexpr Constants(const Points& points) {
    for (int left_out = 0; left_out <= points.pairs; ++left_out) {
      polynomials[left_out][0] = 1;
      for (int pair = 0; pair < points.pairs; ++pair) {
        if (pair != left_out) {
          add_root(polynomials[left_out], points.magnitudes[pair] * points.magnitudes[pair]);
        }
      }
    }
    for (int pair = 0; pair < points.pairs; ++pair) {
      powers[pair][0] = 1;
      for (int power = 1; power < kMaxWinogradSize; ++power) {
        powers[pair][power] = powers[pair][power - 1] * points.magnitudes[pair];
      }
    }
  }

  static constexpr void add_root(float (&polynomial)[kMaxPairs + 1], float root) {
    for (int power = kMaxPairs; power > 0; --power) {
      polynomial[power] = polynomial[power - 1] - root * polynomial[power];
    }
    polynomial[0] *= -root;
  }
};

/// sum + factor * x, for a constant factor. Some processors have units that only add.
HWY_INLINE Vector add_scaled(Vector sum, float factor, Vector x) {
  if (factor == 1) {
    return hn::Add(sum, x);
  }
  return factor == -1 ? hn::Sub(sum, x) : hn::MulAdd(splat(factor), x, sum);
}

template <int kIndex>
struct Transform {
  static constexpr int kZeros = kPoints[kIndex].zeros;
  static constexpr int kPairs = kPoints[kIndex].pairs;
  static constexpr int kSize = kPoints[kIndex].size();
  static constexpr Constants kConstants{kPoints[kIndex]};
  /// A filter has two taps or more, but for the transform that does nothing.
  static constexpr int kMaxOutputs = std::max(kSize - 1, 1);

  /// Applies a row of `polynomials` to every other sample.
  static HWY_INLINE Vector apply(int left_out, const Vector* samples) {
    const int64_t degree = left_out == kPairs ? kPairs : kPairs - 1;
    Vector sum = samples[2 * degree];
    TIERCEL_UNROLL
    for (int64_t power = 0; power < degree; ++power) {
      sum = add_scaled(sum, kConstants.polynomials[left_out][power], samples[2 * power]);
    }
    return sum;
  }

  template <class Access>
  static HWY_INLINE void spread_vector(const WinogradSpread& job, int64_t at, float* target,
                                       Access access) {
    Vector samples[kSize];
    TIERCEL_UNROLL
    for (int i = 0; i < kSize; ++i) {
      samples[i] = access.read(job.sources[i] + at);
    }
    if constexpr (kZeros > 0) {
      store(apply(kPairs, samples), target);
      advance(target, job.target_stride);
    }
    TIERCEL_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      const Vector shared = apply(pair, samples + kZeros + 1);
      const Vector opposed = apply(pair, samples + kZeros);
      store(add_scaled(shared, kConstants.powers[pair][1], opposed), target);
      advance(target, job.target_stride);
      store(add_scaled(shared, -kConstants.powers[pair][1], opposed), target);
      advance(target, job.target_stride);
    }
    store(apply(kPairs, samples + kZeros), target);
  }

  static void spread(const WinogradSpread& given) {
    const WinogradSpread job = given;
    const int64_t last = job.runs.length - kLanes;
    for (int64_t run = 0; run < job.runs.count; ++run) {
      const int64_t start = run * job.runs.source_step;
      float* target = job.target + run * job.runs.target_step;
      if (last < 0) {
        spread_vector(job, start, target, Part{job.runs.length});
        continue;
      }
      // The last vector overlaps the one before it.
      for (int64_t next = 0; next < job.runs.length; next += kLanes) {
        const int64_t at = std::min(next, last);
        spread_vector(job, start + at, target + at, Whole{});
      }
    }
  }

  /// The coefficients of one vector, with those of each pair as their sum and their difference.
  struct Terms {
    Vector at_zero;
    Vector by_parity[2][kMaxPairs];
    Vector at_infinity;

    HWY_INLINE Terms(const float* source, int64_t stride) : at_zero(load(source)) {
      advance(source, kZeros * stride);
      TIERCEL_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) {
        const Vector positive = load(source);
        const Vector negative = load(source + stride);
        by_parity[0][pair] = hn::Add(positive, negative);
        by_parity[1][pair] = hn::Sub(positive, negative);
        advance(source, 2 * stride);
      }
      at_infinity = load(source);
    }

    /// Without `at_infinity`, which only the last output has.
    HWY_INLINE Vector output(int index) const {
      if constexpr (kPairs == 0) {
        return hn::Zero(Floats());
      }
      constexpr int kFirst = kPairs / 2;  // Its magnitude is the likeliest to be 1.
      Vector sum = hn::Mul(splat(kConstants.powers[kFirst][index]), by_parity[index % 2][kFirst]);
      TIERCEL_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) {
        if (pair != kFirst) {
          sum = add_scaled(sum, kConstants.powers[pair][index], by_parity[index % 2][pair]);
        }
      }
      return kZeros > 0 && index == 0 ? hn::Add(sum, at_zero) : sum;
    }
  };

  static HWY_INLINE void gather_vector(const WinogradGather& job, const float* source,
                                       float* target) {
    const Terms terms(source, job.source_stride);
    TIERCEL_UNROLL
    for (int index = 0; index < kMaxOutputs; ++index) {
      if (index + 1 == job.outputs) {
        store(hn::Add(terms.output(index), terms.at_infinity), target);
        return;
      }
      store(terms.output(index), target);
      advance(target, job.target_stride);
    }
  }

  static void gather(const WinogradGather& given) {
    const WinogradGather job = given;
    const int64_t last = std::max<int64_t>(job.runs.length - kLanes, 0);
    for (int64_t run = 0; run < job.runs.count; ++run) {
      const float* source = job.source + run * job.runs.source_step;
      float* target = job.target + run * job.runs.target_step;
      for (int64_t next = 0; next < job.runs.length; next += kLanes) {
        const int64_t at = std::min(next, last);
        gather_vector(job, source + at, target + at);
      }
    }
  }

  template <class Access>
  static HWY_INLINE void finish_vector(const WinogradFinish& job, int64_t run, int64_t at,
                                       Access access) {
    const WinogradGather& rows = job.gather;
    const Terms terms(rows.source + run * rows.runs.source_step + at, rows.source_stride);
    const Vector bias = load(job.epilogue.bias + run * rows.runs.source_step + at);
    float* target = rows.target + run * rows.runs.target_step + at;
    int64_t addend = run * job.epilogue.addend_stride + at;
    TIERCEL_UNROLL
    for (int index = 0; index < kMaxOutputs; ++index) {
      if (HWY_UNLIKELY(index < job.kept.begin)) {
        continue;
      }
      Vector sum = hn::Add(terms.output(index), bias);
      const bool is_last = index + 1 == job.kept.end;
      if (is_last && job.kept.end == rows.outputs) {
        sum = hn::Add(sum, terms.at_infinity);
      }
      if (job.epilogue.addend != nullptr) {
        sum = hn::Add(sum, access.read(job.epilogue.addend + addend));
        advance(addend, job.addend_row_stride);
      }
      access.write(lower_to(splat(job.epilogue.high), raise_to(splat(job.epilogue.low), sum)),
                   target);
      if (is_last) {
        return;
      }
      advance(target, rows.target_stride);
    }
  }

  static void finish(const WinogradFinish& given) {
    const WinogradFinish job = given;
    const int64_t length = job.gather.runs.length;
    for (int64_t run = 0; run < job.gather.runs.count; ++run) {
      int64_t at = 0;
      for (; at + kLanes <= length; at += kLanes) {
        finish_vector(job, run, at, Whole{});
      }
      if (at < length) {
        finish_vector(job, run, at, Part{length - at});
      }
    }
  }

  static WinogradTransform describe() {
    WinogradTransform transform{kSize, {}, kPoints[kIndex].error_gain, spread, gather, finish};
    for (int pair = 0; pair < kPairs; ++pair) {
      transform.points[kZeros + 2 * pair] = kConstants.powers[pair][1];
      transform.points[kZeros + 2 * pair + 1] = -kConstants.powers[pair][1];
    }
    return transform;
  }
};

template <int kWide>
HWY_INLINE void combine_vectors(std::span<const float> factors, const float* source, int64_t stride,
                                float* target) {
  Vector sums[kWide];
  TIERCEL_UNROLL
  for (Vector& sum : sums) {
    sum = hn::Zero(Floats());
  }
  for (const float factor : factors) {
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      sums[v] = hn::MulAdd(splat(factor), load(source + v * kLanes), sums[v]);
    }
    source += stride;
  }
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    store(sums[v], target + v * kLanes);
  }
}

void combine(std::span<const float> factors, const float* source, int64_t length, float* target) {
  constexpr int kWide = 8;
  int64_t at = 0;
  for (; at + kWide * kLanes <= length; at += kWide * kLanes) {
    combine_vectors<kWide>(factors, source + at, length, target + at);
  }
  for (; at < length; at += kLanes) {
    combine_vectors<1>(factors, source + at, length, target + at);
  }
}

}  // namespace

void install_winograd(Microkernels& table) {
  static const std::array transforms{Transform<0>::describe(), Transform<1>::describe(),
                                     Transform<2>::describe(), Transform<3>::describe(),
                                     Transform<4>::describe(), Transform<5>::describe()};
  static const WinogradKernels kernels{transforms, kProductVectors * kLanes, multiply_coefficient,
                                       combine};
  table.winograd = &kernels;
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_winograd)
}
#endif
