#include <limits>

#include "cuda/kernels/fold_lines.cuh"
#include "cuda/kernels/reduce.h"

namespace tiercel::cuda {
namespace {

template <class Number>
struct Reducer {
  using Wide = Number;
  using Partial = Number;

  Reduction reduction;
  Totals totals;
  Number neutral;

  __device__ Partial start() const { return neutral; }
  __device__ Wide pivot(uint32_t /*outer*/, uint32_t /*column*/) const { return 0; }

  __device__ Partial term(Wide value, uint32_t /*position*/, Wide /*pivot*/) const {
    const Wide sign = reduction.term == ReduceTerm::kMagnitude && value < 0 ? -1 : 1;
    return add_or_multiply(true, value, reduction.term == ReduceTerm::kSquare ? value : sign);
  }

  /// Passes NaN on.
  __device__ Partial combine(Partial a, Partial b) const {
    if (reduction.fold == ReduceFold::kMax || reduction.fold == ReduceFold::kMin) {
      return (reduction.fold == ReduceFold::kMax ? a > b : a < b) || a != a ? a : b;
    }
    return add_or_multiply(reduction.fold == ReduceFold::kProduct, a, b);
  }

  __device__ void finish(uint32_t index, Partial total) const {
    const bool is_mean = reduction.finish == ReduceFinish::kMean;
    if constexpr (std::is_integral_v<Number>) {
      total /= is_mean && reduction.count > 0 ? reduction.count : 1;
    } else if (is_mean) {
      total /= static_cast<double>(reduction.count);
    } else if (reduction.finish != ReduceFinish::kNothing) {
      total = reduction.finish == ReduceFinish::kRoot ? sqrt(total) : log(total);
    }
    store_wide(totals.dtype, totals.values, index, total);
  }
};

struct LogSumExp : SumOfExponentials {
  Totals totals;

  __device__ void finish(uint32_t index, Partial total) const {
    const double excess = isfinite(total.maximum) ? log(total.sum) : 0;
    store_wide(totals.dtype, totals.values, index, total.maximum + excess);
  }
};

template <class Number>
Number neutral_of(ReduceFold fold, Number lowest, Number highest) {
  if (fold == ReduceFold::kMax || fold == ReduceFold::kMin) {
    return fold == ReduceFold::kMax ? lowest : highest;
  }
  return fold == ReduceFold::kProduct ? 1 : 0;
}

template <class T>
int64_t neutral_of(ReduceFold fold) {
  return neutral_of<int64_t>(fold, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

int64_t neutral_integer(ReduceFold fold, DType dtype) {
  switch (dtype) {
    case DType::kInt64:
      return neutral_of<int64_t>(fold);
    case DType::kInt32:
      return neutral_of<int32_t>(fold);
    case DType::kInt8:
      return neutral_of<int8_t>(fold);
    default:
      return neutral_of<uint8_t>(fold);
  }
}

}  // namespace

void launch_reduce(const Queue& queue, const Lines& lines, const Reduction& reduction,
                   const Totals& totals, const Scratch& scratch) {
  if (reduction.fold == ReduceFold::kLogSumExp) {
    fold_lines(queue, lines, LogSumExp{{}, totals}, scratch);
  } else if (is_folded_as_real(lines.dtype)) {
    const auto neutral = neutral_of<double>(reduction.fold, -kInfinity, kInfinity);
    fold_lines(queue, lines, Reducer<double>{reduction, totals, neutral}, scratch);
  } else {
    const int64_t neutral = neutral_integer(reduction.fold, lines.dtype);
    fold_lines(queue, lines, Reducer<int64_t>{reduction, totals, neutral}, scratch);
  }
}

}  // namespace tiercel::cuda
