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

  __device__ void operator()(uint32_t index) const {
    uint32_t rest = index;
    const uint32_t column = runs.split(rest) * kCount;
    const uint32_t position = positions.split(rest);
    const auto past = static_cast<uint32_t>(rows.past_positions);
    const T* source = nullptr;
    if (position < past) {
      source = static_cast<const T*>(rows.past) + (rest * past + position) * rows.depth;
    } else {
      const uint32_t head = heads.split(rest);
      source = static_cast<const T*>(rows.recent.data) +
               rows.recent.strides.offset(rest, head, position - past);
    }
    store_pack(static_cast<T*>(rows.output) + index * kCount, load_pack<kCount>(source + column));
  }
};

template <class T, int kCount>
void launch_runs(const Queue& queue, const JoinedRows& rows) {
  const int64_t runs = rows.depth / kCount;
  const int64_t positions = rows.past_positions + rows.recent_positions;
  launch_each(queue, rows.batch * rows.heads * positions * runs,
              Join<T, kCount>{rows, Divisor(runs), Divisor(positions), Divisor(rows.heads)});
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
