// One vector against many: the dot products and squared distances that SVMs and CDist need.
#pragma once

#include <cstdint>
#include <cstring>

#include "base/integer.h"

namespace tiercel {

/// Vectors in panels of [features][kWidth], so that the sums for a whole panel grow side by side in
/// vector registers, whatever the number of features. Does not own the memory.
template <class T>
struct Panels {
  static constexpr int64_t kWidth = 64 / sizeof(T);

  const T* data;
  int64_t count;
  int64_t features;

  /// In elements.
  static int64_t packed_size(int64_t count, int64_t features) {
    return checked_multiply(round_up(count, kWidth), features);
  }

  /// Packs the rows of a [count, features] matrix.
  static Panels pack(const T* vectors, int64_t count, int64_t features, T* packed) {
    T* next = packed;
    for (int64_t first = 0; first < count; first += kWidth) {
      for (int64_t feature = 0; feature < features; ++feature) {
        for (int64_t vector = first; vector < first + kWidth; ++vector) {
          *next++ = vector < count ? vectors[vector * features + feature] : 0;
        }
      }
    }
    return {packed, count, features};
  }

  void dot_products(const T* row, T* results) const {
    sum_terms(row, results, [](T a, Lanes b) { return a * b; });
  }

  /// From the differences themselves: expanding the square would cancel for nearby vectors.
  void squared_distances(const T* row, T* results) const {
    sum_terms(row, results, [](T a, Lanes b) { return (a - b) * (a - b); });
  }

 private:
  /// A register that every processor has. Left to itself, GCC vectorises along the features.
  using Lanes [[gnu::vector_size(16)]] = T;
  static constexpr int64_t kLanes = 16 / sizeof(T);

  template <class Term>
  void sum_terms(const T* row, T* results, const Term& term) const {
    const T* panel = data;
    for (int64_t first = 0; first < count; first += kWidth) {
      Lanes sums[kWidth / kLanes] = {};
      for (int64_t feature = 0; feature < features; ++feature) {
#pragma GCC unroll 4
        for (Lanes& sum : sums) {
          Lanes lanes;
          std::memcpy(&lanes, panel, sizeof(lanes));
          sum += term(row[feature], lanes);
          panel += kLanes;
        }
      }
      if (count - first >= kWidth) {
        std::memcpy(results + first, sums, sizeof(sums));
      } else {
        std::memcpy(results + first, sums, (count - first) * sizeof(T));
      }
    }
  }
};

}  // namespace tiercel
