// ArgMax and ArgMin. Elements become keys that are ordered as integers, of which the largest wins.
#include <cstring>

#include "cuda/kernels/fold_lines.cuh"
#include "cuda/kernels/reduce.h"

namespace tiercel::cuda {
namespace {

__device__ int64_t key_of(int64_t value) { return value; }

/// The two zeros have one key.
__device__ int64_t key_of(double value) {
  int64_t bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  return bits < 0 ? -(bits & INT64_MAX) : bits;
}

template <class Number>
struct ExtremeFinder {
  using Wide = Number;
  struct Partial {
    int64_t key;
    /// The position, with its bits flipped if the first of equals is to win.
    int32_t rank;
  };

  ExtremeSearch search;

  __device__ int32_t flipped(int32_t number) const {
    return search.prefers_last ? number : ~number;
  }

  __device__ Partial start() const { return {INT64_MIN, INT32_MIN}; }
  __device__ Wide pivot(uint32_t /*outer*/, uint32_t /*column*/) const { return 0; }

  __device__ Partial term(Wide value, uint32_t position, Wide /*pivot*/) const {
    const int32_t rank = flipped(static_cast<int32_t>(position));
    if (value != value) {
      return {position == 0 ? INT64_MAX : INT64_MIN, rank};
    }
    return {search.finds_minimum ? ~key_of(value) : key_of(value), rank};
  }

  __device__ Partial combine(Partial a, Partial b) const {
    return a.key > b.key || (a.key == b.key && a.rank > b.rank) ? a : b;
  }

  __device__ void finish(uint32_t index, Partial best) const {
    search.positions[index] = flipped(best.rank);
  }
};

}  // namespace

void launch_find_extremes(const Queue& queue, const Lines& lines, const ExtremeSearch& search,
                          const Scratch& scratch) {
  if (is_folded_as_real(lines.dtype)) {
    fold_lines(queue, lines, ExtremeFinder<double>{search}, scratch);
  } else {
    fold_lines(queue, lines, ExtremeFinder<int64_t>{search}, scratch);
  }
}

}  // namespace tiercel::cuda
