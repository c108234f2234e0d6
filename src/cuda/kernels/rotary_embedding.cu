// RotaryEmbedding, with a thread for each element.
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"
#include "cuda/kernels/rotary_embedding.h"

namespace tiercel::cuda {
namespace {

template <class T>
struct Rotate {
  RotaryEmbedding embedding;
  Divisor depth;
  /// The heads and the positions, in the order of the input's axes.
  Divisor outer;
  Divisor inner;

  /// Negative if the position is out of range.
  __device__ int64_t table_row(uint32_t line) const {
    const uint32_t inner_index = inner.split(line);
    const uint32_t outer_index = outer.split(line);
    const uint32_t position = embedding.has_head_axis ? inner_index : outer_index;
    const int64_t token = line * embedding.item_stride + position * embedding.position_stride;
    if (embedding.row_dtype == DType::kUndefined) {
      return token;
    }
    const int64_t row = embedding.row_dtype == DType::kInt64
                            ? static_cast<const int64_t*>(embedding.rows)[token]
                            : static_cast<const int32_t*>(embedding.rows)[token];
    if (row < -embedding.table_rows || row >= embedding.table_rows) {
      report(embedding.reporter, embedding.table_rows, row);
      return -1;
    }
    return row < 0 ? row + embedding.table_rows : row;
  }

  __device__ void operator()(uint32_t index) const {
    const T* input = static_cast<const T*>(embedding.input);
    T* output = static_cast<T*>(embedding.output);
    const auto pairs = static_cast<uint32_t>(embedding.pairs);
    uint32_t line = index;
    const uint32_t column = depth.split(line);
    const int64_t row = table_row(line);
    if (column >= 2 * pairs || row < 0) {
      output[index] = input[index];
      return;
    }
    const bool is_second = embedding.is_interleaved ? column % 2 == 1 : column >= pairs;
    const uint32_t distance = embedding.is_interleaved ? 1 : pairs;
    const uint32_t pair = embedding.is_interleaved ? column / 2 : column - (is_second ? pairs : 0);
    const float cosine = to_float(static_cast<const T*>(embedding.cosines)[row * pairs + pair]);
    const float sine = to_float(static_cast<const T*>(embedding.sines)[row * pairs + pair]);
    const float partner = to_float(input[is_second ? index - distance : index + distance]);
    output[index] =
        from_float<T>(cosine * to_float(input[index]) + (is_second ? sine : -sine) * partner);
  }
};

}  // namespace

void launch_rotary_embedding(const Queue& queue, const RotaryEmbedding& embedding) {
  const Divisor heads(embedding.heads);
  const Divisor positions(embedding.positions);
  with_stored_float(embedding.dtype, [&](auto zero) {
    launch_each(queue, embedding.batch * embedding.heads * embedding.positions * embedding.depth,
                Rotate<decltype(zero)>{embedding, Divisor(embedding.depth),
                                       embedding.has_head_axis ? heads : positions,
                                       embedding.has_head_axis ? positions : heads});
  });
}

}  // namespace tiercel::cuda
