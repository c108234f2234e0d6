// Softmax and layer norm, which rescale a line of elements by what they find in all of it.
#include <cmath>

#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/rescale.cc"
#include <hwy/foreach_target.h>

#include "microkernels/transcendental-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

constexpr int64_t kAtOnce = 4;
/// So many vectors are summed in float, and their totals apart, so long lines stay accurate.
constexpr int64_t kStretch = 64;

/// e^x * 2^64 for x <= 0. The factor, which the sum takes out again, keeps all results normal.
HWY_INLINE Vector raised_power(Vector x) {
  const Power<> power(max_or_second(splat(-110), x), kExponentBias + 64);
  return hn::Mul(power.fraction(), power_of_two(power.exponent));
}

/// The sum of `term` of the row's vectors. With kStores, `output` gets each of them.
template <bool kStores, class Term>
HWY_INLINE double sum_terms(const float* row, int64_t length, float* output, Term term) {
  double sum = 0;
  for (int64_t i = 0; i < length;) {
    const int64_t end = HWY_MIN(i + kStretch * kLanes, length);
    Vector lanes = hn::Zero(Floats());
    for (; i + kAtOnce * kLanes <= end; i += kAtOnce * kLanes) {
      Vector terms[kAtOnce];
      TIERCEL_UNROLL
      for (int64_t v = 0; v < kAtOnce; ++v) {
        terms[v] = term(load(row + i + v * kLanes));
      }
      if constexpr (kStores) {
        TIERCEL_UNROLL
        for (int64_t v = 0; v < kAtOnce; ++v) {
          store(terms[v], output + i + v * kLanes);
        }
      }
      lanes = hn::Add(lanes, hn::Add(hn::Add(terms[0], terms[1]), hn::Add(terms[2], terms[3])));
    }
    for (; i < end; i += kLanes) {
      const Part part{HWY_MIN(end - i, kLanes)};
      const Vector last = term(part.read(row + i));
      if constexpr (kStores) {
        part.write(last, output + i);
      }
      lanes = hn::Add(lanes, hn::IfThenElseZero(hn::FirstN(Floats(), part.count), last));
    }
    sum += hn::GetLane(hn::SumOfLanes(Floats(), lanes));
  }
  return sum;
}

/// Passes over NaN, which spoils the row's sum anyway.
HWY_INLINE Vector largest_of(const float* row, int64_t length) {
  Vector even = splat(-kInfinity);
  Vector odd = even;
  int64_t i = 0;
  for (; i + 2 * kLanes <= length; i += 2 * kLanes) {
    even = max_or_second(load(row + i), even);
    odd = max_or_second(load(row + i + kLanes), odd);
  }
  for (; i < length; i += kLanes) {
    const Part part{HWY_MIN(length - i, kLanes)};
    even = hn::IfThenElse(hn::FirstN(Floats(), part.count), max_or_second(part.read(row + i), even),
                          even);
  }
  return hn::MaxOfLanes(Floats(), hn::Max(even, odd));
}

void softmax(const float* input, float* output, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row, input += length, output += length) {
    const Vector largest = largest_of(input, length);
    const double sum = sum_terms<true>(input, length, output, [largest](Vector x) HWY_ATTR {
      return raised_power(hn::Sub(x, largest));
    });
    const auto scale = static_cast<float>(1 / sum);
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; ++i) {
      output[i] *= scale;
    }
  }
}

template <class Access>
HWY_INLINE void softmax_down(const UnaryBlock& block, int64_t column, Access access) {
  const float* input = block.input + column;
  float* output = block.output + column;
  Vector largest = splat(-kInfinity);
  for (int64_t row = 0; row < block.rows; ++row) {
    largest = max_or_second(access.read(input + row * block.input_stride), largest);
  }
  Vector sum = hn::Zero(Floats());
  for (int64_t row = 0; row < block.rows;) {
    Vector stretch = hn::Zero(Floats());
    for (const int64_t end = HWY_MIN(row + kStretch, block.rows); row < end; ++row) {
      const Vector x = access.read(input + row * block.input_stride);
      const Vector power = raised_power(hn::Sub(x, largest));
      access.write(power, output + row * block.output_stride);
      stretch = hn::Add(stretch, power);
    }
    sum = hn::Add(sum, stretch);
  }
  const Vector scale = hn::Div(splat(1), sum);
  for (int64_t row = 0; row < block.rows; ++row) {
    float* target = output + row * block.output_stride;
    access.write(hn::Mul(access.read(target), scale), target);
  }
}

void softmax_columns(const UnaryBlock& given) {
  const UnaryBlock block = given;
  int64_t column = 0;
  for (; column + kLanes <= block.columns; column += kLanes) {
    softmax_down(block, column, Whole{});
  }
  if (column < block.columns) {
    softmax_down(block, column, Part{block.columns - column});
  }
}

/// The mean is `center` + `residue`: one float would lose the digits that tell elements apart when
/// they lie close together and far from zero.
struct RowMoments {
  float center = 0;
  float residue = 0;
  double variance = 0;
};

HWY_INLINE RowMoments moments_of(const float* row, int64_t length, bool subtracts_mean) {
  const double share = 1 / static_cast<double>(length);
  RowMoments moments;
  const auto mean_deviation = [&](float from) HWY_ATTR {
    const auto deviation = [center = splat(from)](Vector x) HWY_ATTR { return hn::Sub(x, center); };
    return static_cast<float>(share * sum_terms<false>(row, length, nullptr, deviation));
  };
  if (subtracts_mean) {
    moments.center = mean_deviation(0);
    moments.residue = mean_deviation(moments.center);
  }
  const Vector center = splat(moments.center);
  const Vector residue = splat(moments.residue);
  double squares = sum_terms<false>(row, length, nullptr, [center, residue](Vector x) HWY_ATTR {
    const Vector deviation = hn::Sub(hn::Sub(x, center), residue);
    return hn::Mul(deviation, deviation);
  });
  if (std::isinf(squares)) {
    // The squares of large floats may still fit a double.
    squares = 0;
    for (int64_t i = 0; i < length; ++i) {
      const double deviation = static_cast<double>(row[i]) - moments.center - moments.residue;
      squares += deviation * deviation;
    }
  }
  moments.variance = share * squares;
  return moments;
}

HWY_INLINE void write_row(const NormRows& norm, int64_t row, const RowMoments& moments) {
  const float* input = norm.input + row * norm.length;
  float* output = norm.output + row * norm.length;
  const Vector center = splat(moments.center);
  const Vector residue = splat(moments.residue);
  const Vector factor = splat(static_cast<float>(1 / std::sqrt(moments.variance + norm.epsilon)));
  const auto write = [&](int64_t i, auto access) HWY_ATTR {
    const Vector x = hn::Mul(hn::Sub(hn::Sub(access.read(input + i), center), residue), factor);
    const Vector scale = access.read(norm.scale + i);
    access.write(
        norm.bias != nullptr ? hn::MulAdd(x, scale, access.read(norm.bias + i)) : hn::Mul(x, scale),
        output + i);
  };
  int64_t i = 0;
  for (; i + kLanes <= norm.length; i += kLanes) {
    write(i, Whole{});
  }
  if (i < norm.length) {
    write(i, Part{norm.length - i});
  }
}

// The statistics of several rows come first, so that their waits for sums overlap.
void layer_norm(const NormRows& given) {
  const NormRows norm = given;
  std::array<RowMoments, kAtOnce> moments;
  for (int64_t first = 0; first < norm.rows; first += kAtOnce) {
    const int64_t count = HWY_MIN(norm.rows - first, kAtOnce);
    for (int64_t i = 0; i < count; ++i) {
      moments[i] =
          moments_of(norm.input + (first + i) * norm.length, norm.length, norm.subtracts_mean);
    }
    for (int64_t i = 0; i < count; ++i) {
      write_row(norm, first + i, moments[i]);
    }
  }
}

}  // namespace

void install_rescale(Microkernels& table) {
  table.softmax = softmax;
  table.softmax_columns = softmax_columns;
  table.layer_norm = layer_norm;
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_rescale)
}
#endif
