// The mean and variance of a run of elements, which all the standardising operators share.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/integer.h"

namespace tiercel {

/// The sum of `term(x)`. Short stretches are summed in lanes of T, which the compiler can keep in
/// vectors, and their totals in double, so long runs stay accurate.
template <class T, class Term>
double sum_terms(const T* values, int64_t count, Term term) {
  constexpr int64_t kLanes = 16;
  constexpr int64_t kStretch = 32 * kLanes;
  double sum = 0;
  int64_t at = 0;
  while (at + kLanes <= count) {
    std::array<T, kLanes> lanes{};
    for (const int64_t end = std::min(at + kStretch, count); at + kLanes <= end; at += kLanes) {
#pragma GCC unroll 16
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        lanes[lane] += term(values[at + lane]);
      }
    }
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < kLanes / 4; ++lane) {
      sum += (lanes[lane] + lanes[lane + 4]) + (lanes[lane + 8] + lanes[lane + 12]);
    }
  }
  for (; at < count; ++at) {
    sum += term(values[at]);
  }
  return sum;
}

template <class T>
struct Moments {
  /// The mean is the sum of the two. One T would lose the digits that tell elements apart when
  /// they lie close together and far from zero.
  T center = 0;
  T residue = 0;
  double variance = 0;

  double mean() const { return static_cast<double>(center) + residue; }
  T deviation(T x) const { return x - center - residue; }
};

/// The mean of the squares of `moments.deviation`.
template <class T>
double mean_square(const T* values, int64_t count, Moments<T> moments) {
  double sum = sum_terms(values, count, [moments](T x) {
    const T deviation = moments.deviation(x);
    return deviation * deviation;
  });
  if (std::isinf(sum)) {
    // The squares of large floats may still fit a double.
    sum = 0;
    for (int64_t i = 0; i < count; ++i) {
      const double deviation = values[i] - moments.mean();
      sum += deviation * deviation;
    }
  }
  return sum / static_cast<double>(count);
}

template <class T>
Moments<T> moments_of(const T* values, int64_t count) {
  const auto size = static_cast<double>(count);
  const auto center = static_cast<T>(sum_terms(values, count, [](T x) { return x; }) / size);
  const double rest = sum_terms(values, count, [center](T x) { return x - center; });
  Moments<T> moments{center, static_cast<T>(rest / size)};
  moments.variance = mean_square(values, count, moments);
  return moments;
}

}  // namespace tiercel
