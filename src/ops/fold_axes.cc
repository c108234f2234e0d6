// Each pass folds one run of neighbouring axes, or a long one in pieces, until none is left.
#include "ops/fold_axes.h"

#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "ops/elementwise.h"
#include "ops/shape_context.h"

namespace tiercel {
namespace {

constexpr int64_t kLanes = 16;
constexpr int64_t kTileColumns = 1024;
constexpr int64_t kPieceElements = 32768;
constexpr int64_t kMinPieceRows = 256;

/// `count` lines of `length` elements, each of which gives one total.
struct Tile {
  const void* values;
  void* totals;
  int64_t count;
  int64_t length;
  /// Between lines if their elements are neighbours, and else between the elements of a line.
  int64_t stride;
};

struct Loops {
  /// The elements of each line are neighbours.
  void (*along)(const Tile&);
  /// The lines are neighbours, and at most kTileColumns.
  void (*across)(const Tile&);
};

template <Fold kFold, class T>
struct Folder {
  static constexpr bool kSelects = kFold == Fold::kMax || kFold == Fold::kMin;
  using Partial = std::conditional_t<kSelects, T, Wrapping<Total<T>>>;

  static Partial term(T value) {
    const auto wide = static_cast<Partial>(value);
    if constexpr (kFold == Fold::kSumOfMagnitudes && std::is_floating_point_v<T>) {
      return std::fabs(wide);
    } else if constexpr (kFold == Fold::kSumOfMagnitudes) {
      return value > 0 ? wide : 0 - wide;
    } else {
      return kFold == Fold::kSumOfSquares ? wide * wide : wide;
    }
  }

  /// Passes NaN on, in two selections that need no branch.
  template <class Lanes>
  static Lanes combine(Lanes a, Lanes b) {
    if constexpr (kSelects) {
      const Lanes chosen = (kFold == Fold::kMax ? a > b : a < b) ? a : b;
      return a != a ? a : chosen;
    } else {
      return kFold == Fold::kProduct ? a * b : a + b;
    }
  }

  /// Compilers do not make vectors of selections by themselves. The last block overlaps the one
  /// before, which does no harm to an extreme.
  static T select_long_line(const T* values, int64_t length) {
    using Vector [[gnu::vector_size(16)]] = T;
    constexpr int64_t kWidth = sizeof(Vector) / sizeof(T);
    const auto fold_block = [&](int64_t first) {
      Vector block;
      std::memcpy(&block, values + first, sizeof(Vector));
#pragma GCC unroll 8
      for (int64_t lane = kWidth; lane < kLanes; lane += kWidth) {
        Vector next;
        std::memcpy(&next, values + first + lane, sizeof(Vector));
        block = combine(block, next);
      }
      return block;
    };
    Vector lanes = fold_block(length - kLanes);
    for (int64_t first = 0; first + kLanes < length; first += kLanes) {
      lanes = combine(lanes, fold_block(first));
    }
    T total = lanes[0];
    for (int64_t lane = 1; lane < kWidth; ++lane) {
      total = combine<T>(total, lanes[lane]);
    }
    return total;
  }

  /// Independent lanes hide the latency of `combine`, and become vectors.
  static Partial fold_long_line(const T* values, int64_t length) {
    std::array<Partial, kLanes> lanes;
    std::transform(values, values + kLanes, lanes.begin(), term);
    int64_t next = kLanes;
    for (; next + kLanes <= length; next += kLanes) {
#pragma GCC unroll 16
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        lanes[lane] = combine(lanes[lane], term(values[next + lane]));
      }
    }
    return fold_onto(std::accumulate(lanes.begin() + 1, lanes.end(), lanes[0], combine<Partial>),
                     values + next, length - next);
  }

  static Partial fold_onto(Partial total, const T* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      total = combine(total, term(values[i]));
    }
    return total;
  }

  static Partial fold_line(const T* values, int64_t length) {
    if (length < kLanes) {
      return fold_onto(term(values[0]), values + 1, length - 1);
    }
    if constexpr (kSelects) {
      return select_long_line(values, length);
    } else {
      return fold_long_line(values, length);
    }
  }

  static void along(const Tile& tile) {
    for (int64_t line = 0; line < tile.count; ++line) {
      const T* values = static_cast<const T*>(tile.values) + line * tile.stride;
      static_cast<Total<T>*>(tile.totals)[line] =
          static_cast<Total<T>>(fold_line(values, tile.length));
    }
  }

  static void across(const Tile& tile) {
    const T* values = static_cast<const T*>(tile.values);
    std::array<Partial, kTileColumns> partials;
    std::transform(values, values + tile.count, partials.begin(), term);
    int64_t row = 1;
    for (; row + 1 < tile.length; row += 2) {
      const T* upper = values + row * tile.stride;
      const T* lower = upper + tile.stride;
      for (int64_t i = 0; i < tile.count; ++i) {
        partials[i] = combine(partials[i], combine(term(upper[i]), term(lower[i])));
      }
    }
    for (int64_t i = 0; i < tile.count; ++i) {
      const Partial total = row < tile.length
                                ? combine(partials[i], term(values[row * tile.stride + i]))
                                : partials[i];
      static_cast<Total<T>*>(tile.totals)[i] = static_cast<Total<T>>(total);
    }
  }

  static constexpr Loops kLoops{along, across};
};

/// Exponentials are taken about the maximum, so that none overflows.
template <class T>
struct Folder<Fold::kLogSumExp, T> {
  static double finish(double maximum, double sum) {
    return std::isfinite(maximum) ? maximum + std::log(sum) : maximum;
  }

  static void along(const Tile& tile) {
    Folder<Fold::kMax, T>::along(tile);
    auto* totals = static_cast<double*>(tile.totals);
    for (int64_t line = 0; line < tile.count; ++line) {
      const T* values = static_cast<const T*>(tile.values) + line * tile.stride;
      double sum = 0;
      for (int64_t i = 0; i < tile.length; ++i) {
        sum += std::exp(values[i] - static_cast<T>(totals[line]));
      }
      totals[line] = finish(totals[line], sum);
    }
  }

  static void across(const Tile& tile) {
    Folder<Fold::kMax, T>::across(tile);
    auto* totals = static_cast<double*>(tile.totals);
    std::array<double, kTileColumns> sums;
    std::fill_n(sums.begin(), tile.count, 0);
    for (int64_t row = 0; row < tile.length; ++row) {
      const T* values = static_cast<const T*>(tile.values) + row * tile.stride;
      for (int64_t i = 0; i < tile.count; ++i) {
        sums[i] += std::exp(values[i] - static_cast<T>(totals[i]));
      }
    }
    std::transform(totals, totals + tile.count, sums.begin(), totals, finish);
  }

  static constexpr Loops kLoops{along, across};
};

template <class T>
Loops loops_of(Fold fold) {
  // Sums and products wrap alike with and without a sign.
  using Signless = Wrapping<T>;
  switch (fold) {
    case Fold::kSum:
      return Folder<Fold::kSum, Signless>::kLoops;
    case Fold::kSumOfMagnitudes:
      return Folder<Fold::kSumOfMagnitudes, T>::kLoops;
    case Fold::kSumOfSquares:
      return Folder<Fold::kSumOfSquares, Signless>::kLoops;
    case Fold::kProduct:
      return Folder<Fold::kProduct, Signless>::kLoops;
    case Fold::kMax:
      return Folder<Fold::kMax, T>::kLoops;
    case Fold::kMin:
      return Folder<Fold::kMin, T>::kLoops;
    default:
      return Folder<Fold::kLogSumExp, std::conditional_t<sizeof(T) == 4, float, double>>::kLoops;
  }
}

/// Takes [outer, length, inner] to [outer, pieces, inner].
struct Pass {
  Fold fold;
  DType dtype;
  const void* values;
  AroundAxis shape;
  int64_t pieces;
  void* totals;
};

void run_pass(ThreadPool& pool, const Pass& pass) {
  Loops loops{};
  with_compute_type(pass.dtype, [&]<class T>(T) { loops = loops_of<T>(pass.fold); });
  const AroundAxis& shape = pass.shape;
  const int64_t element_bytes = element_size(pass.dtype);
  const auto value = [&](int64_t index) {
    return static_cast<const std::byte*>(pass.values) + index * element_bytes;
  };
  const auto total = [&](int64_t index) { return static_cast<uint64_t*>(pass.totals) + index; };
  if (shape.inner == 1 && pass.pieces == 1) {
    pool.run_ranges(shape.outer, shape.length, [&](Range lines, int) {
      loops.along({value(lines.begin * shape.length), total(lines.begin), lines.size(),
                   shape.length, shape.length});
    });
    return;
  }
  const int64_t tiles = ceil_div(shape.inner, kTileColumns);
  const int64_t cost = shape.length / pass.pieces * (shape.inner / tiles);
  pool.run_ranges(shape.outer * pass.pieces * tiles, cost, [&](Range range, int) {
    for (int64_t index = range.begin; index < range.end; ++index) {
      const int64_t piece = index / tiles;
      const Range columns = split_evenly(shape.inner, tiles, index % tiles);
      const Range rows = split_evenly(shape.length, pass.pieces, piece % pass.pieces);
      const int64_t first_row = piece / pass.pieces * shape.length + rows.begin;
      const Tile tile{value(first_row * shape.inner + columns.begin),
                      total(piece * shape.inner + columns.begin), columns.size(), rows.size(),
                      shape.inner};
      (shape.inner == 1 ? loops.along : loops.across)(tile);
    }
  });
}

}  // namespace

Sizes alternating_shape(const Sizes& shape, const Sizes& axes) {
  Sizes merged{1};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && contains(axes, axis) != (merged.size() % 2 == 0)) {
      merged.push_back(1);
    }
    merged.back() *= shape[axis];
  }
  return merged.size() == 1 ? Sizes{1, 1, merged[0]} : merged;
}

size_t longest_folded_axis(const Sizes& alternating) {
  size_t longest = 1;
  for (size_t axis = 3; axis < alternating.size(); axis += 2) {
    longest = alternating[axis] >= alternating[longest] ? axis : longest;
  }
  return longest;
}

void fold_axes(KernelContext& context, Fold fold, const FoldInput& input, const Sizes& axes,
               void* totals) {
  Sizes shape = alternating_shape(input.shape, axes);
  Pass pass{.fold = fold, .dtype = input.dtype, .values = input.values};
  while (pass.totals != totals) {
    const size_t axis = longest_folded_axis(shape);
    pass.shape = around_axis(shape, axis);
    pass.pieces =
        ceil_div(pass.shape.length, std::max(kPieceElements / pass.shape.inner, kMinPieceRows));
    shape[axis] = pass.pieces;
    const bool is_last = shape[longest_folded_axis(shape)] == 1;
    pass.totals = is_last ? totals : context.scratch<uint64_t>(element_count(shape));
    run_pass(context.pool, pass);
    const bool has_terms = fold == Fold::kSumOfMagnitudes || fold == Fold::kSumOfSquares;
    pass.fold = has_terms ? Fold::kSum : fold;
    pass.dtype = is_float(input.dtype) ? DType::kFloat64 : input.dtype;
    pass.values = pass.totals;
  }
}

}  // namespace tiercel
