// Integer arithmetic on sizes: rounding, splitting, and checks for overflow.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/error.h"

namespace tiercel {

/// Rounds toward minus infinity.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

/// Rounds toward plus infinity.
constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return a / b + static_cast<int64_t>(a % b != 0 && (a < 0) == (b < 0));
}

constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} does not fit in 64 bits", a, b);
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size {} * {} does not fit in 64 bits", a,
          b);
  return product;
}

/// The integers from `begin` up to, but without, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;
  constexpr int64_t size() const { return end - begin; }
};

/// Part `index` of `total` items cut into `parts` runs whose lengths differ by one at most.
constexpr Range split_evenly(int64_t total, int64_t parts, int64_t index) {
  const int64_t length = total / parts;
  const int64_t longer = total % parts;
  const int64_t begin = index * length + std::min(index, longer);
  return {begin, begin + length + static_cast<int64_t>(index < longer)};
}

}  // namespace tiercel
