// Joins the new keys or values of an Attention node to those of the past.
#include "cuda/kernels/attention.h"
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"

namespace tiercel::cuda {
namespace {

template <class T, int kCount>
struct Join {
  JoinedRows rows;
  Divisor runs;
  Divisor positions;
  Divisor heads;

  /// How many of the item's rows come from the past. Attention itself reports a count that is
  /// wrong.
  __device__ uint32_t kept_rows(uint32_t item) const {
    const int64_t kept = rows.counts.data != nullptr ? rows.counts.of(item) - rows.recent_positions
                                                     : rows.past_positions;
    return kept < 0 || kept > rows.past_positions ? 0 : static_cast<uint32_t>(kept);
  }

  __device__ void operator()(uint32_t index) const {
    uint32_t matrix = index;
    const uint32_t column = runs.split(matrix) * kCount;
    const uint32_t position = positions.split(matrix);
    uint32_t item = matrix;
    const uint32_t head = heads.split(item);
    const uint32_t kept = kept_rows(item);
    Pack<T, kCount> run{};
    if (position < kept) {
      run = load_pack<kCount>(static_cast<const T*>(rows.past) +
                              (matrix * rows.past_positions + position) * rows.depth + column);
    } else if (position - kept < rows.recent_positions) {
      run = load_pack<kCount>(static_cast<const T*>(rows.recent.data) +
                              rows.recent.strides.offset(item, head, position - kept) + column);
    }
    store_pack(static_cast<T*>(rows.output) + index * kCount, run);
  }
};

template <class T, int kCount>
void launch_runs(const Queue& queue, const JoinedRows& rows) {
  const int64_t runs = rows.depth / kCount;
  launch_each(queue, rows.batch * rows.heads * rows.positions * runs,
              Join<T, kCount>{rows, Divisor(runs), Divisor(rows.positions), Divisor(rows.heads)});
}

template <class T>
void launch_elements(const Queue& queue, const JoinedRows& rows) {
  if (rows.depth % kWidest<T> == 0) {
    launch_runs<T, kWidest<T>>(queue, rows);
  } else {
    launch_runs<T, 1>(queue, rows);
  }
}

}  // namespace

void launch_join(const Queue& queue, const JoinedRows& rows) {
  if (rows.element_size == 2) {
    launch_elements<uint16_t>(queue, rows);
  } else {
    launch_elements<uint32_t>(queue, rows);
  }
}

}  // namespace tiercel::cuda
