// Rotary embeddings, with a thread for each element.
#include <algorithm>

#include "cuda/kernels/divisor.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"
#include "cuda/kernels/rotary_embedding.h"

namespace tiercel::cuda {
namespace {

/// One of the elements of a head that are turned in pairs.
struct Paired {
  __device__ Paired(uint32_t column, uint32_t pairs, bool is_interleaved)
      : is_second(is_interleaved ? column % 2 == 1 : column >= pairs),
        pair(is_interleaved ? column / 2 : column - (is_second ? pairs : 0)),
        distance(is_interleaved ? 1 : pairs) {}

  template <class T>
  __device__ T turn(const T* element, T cosine, T sine) const {
    const float partner =
        is_second ? to_float(*(element - distance)) : -to_float(element[distance]);
    return from_float<T>(to_float(cosine) * to_float(*element) + to_float(sine) * partner);
  }

  bool is_second;
  uint32_t pair;
  uint32_t distance;
};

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
    const Paired element(column, pairs, embedding.is_interleaved);
    const int64_t angle = row * pairs + element.pair;
    output[index] = element.turn(input + index, static_cast<const T*>(embedding.cosines)[angle],
                                 static_cast<const T*>(embedding.sines)[angle]);
  }
};

/// The grid's second axis counts the parts.
template <class T>
struct Split {
  static constexpr int kThreads = 256;

  SplitHeads split;

  __device__ void operator()() const {
    const SplitHeads::Part& part = split.parts[blockIdx.y];
    const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
    if (index >= part.size) {
      return;
    }
    uint32_t item = index;
    const uint32_t column = split.depth.split(item);
    const uint32_t position = split.positions.split(item);
    const uint32_t head = part.heads.split(item);
    const auto row_of = [&](const HeadRows& rows) {
      return static_cast<const T*>(rows.data) + rows.strides.offset(item, head, position);
    };
    const T* source = row_of(split.input) + part.first_column + column;
    T* target = static_cast<T*>(part.output) + index;
    if (column >= 2 * part.pairs) {
      *target = *source;
      return;
    }
    const Paired element(column, part.pairs, split.is_interleaved);
    const uint32_t angle = split.has_own_angles ? column : element.pair;
    *target = element.turn(source, row_of(split.cosines)[angle], row_of(split.sines)[angle]);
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

void launch_split_heads(const Queue& queue, const SplitHeads& split) {
  uint32_t largest = 0;
  for (const SplitHeads::Part& part : split.parts) {
    largest = std::max(largest, part.size);
  }
  with_stored_float(split.dtype, [&]<class T>(T) {
    launch(queue, dim3(blocks_for(largest, Split<T>::kThreads), split.part_count), Split<T>{split});
  });
}

}  // namespace tiercel::cuda
