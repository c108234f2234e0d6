// Products with, and lookups in, weights of 2 to 8 bits that have a scale for each block.
#pragma once

#include <cstdint>

#include "base/activation.h"
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/queue.h"
#include "cuda/kernels/words.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

/// An array of float32 or float16. Null if there is none.
struct Reals {
  const void* data = nullptr;
  DType dtype = DType::kUndefined;
};

/// Lines of packed integers, the first in the lowest bits. Each stands for (integer - zero) *
/// scale.
struct BlockLines {
  const uint8_t* numbers;
  uint32_t bits;
  /// The bit that is flipped to make signed numbers and zero points unsigned, or 0.
  uint32_t sign;
  /// In numbers, from one line to the next.
  int64_t stride;
  Divisor block;
  /// How many scales a line has.
  int64_t blocks;
  Reals scales;
  /// The zero points are these, or else `packed_zeros`, or else all are `default_zero`.
  Reals real_zeros = {};
  const uint8_t* packed_zeros = nullptr;
  int64_t zero_stride = 0;
  float default_zero = 0;
};

/// output = activation(left @ weights + bias + addend), with a line of weights for each column. Its
/// block and stride are multiples of 16. The matrices are dense, and of `dtype`.
struct BlockProduct {
  DType dtype;
  uint32_t rows;
  uint32_t depth;
  uint32_t columns;
  const void* left;
  BlockLines weights;
  Reals bias;
  Reals addend;
  Activation activation;
  void* output;
};

/// The most rows for `launch_block_product`.
inline constexpr uint32_t kFewRows = 8;

/// Does it all, reading each weight once.
void launch_block_product(const Queue& queue, const BlockProduct& product);

/// Some of a product's columns, as a dense matrix of its type.
struct Slab {
  uint32_t first;
  uint32_t columns;
  void* data;
};

/// Writes the slab's weights, as [columns, depth].
void launch_expand_slab(const Queue& queue, const BlockProduct& product, const Slab& slab);

/// Turns the slab's sums, [rows, columns], into that part of the output, which they may be.
void launch_finish_slab(const Queue& queue, const BlockProduct& product, const Slab& slab);

/// Copies slices of a table as floats of the scales' type. An index out of range gives zeros.
struct BlockGather {
  BlockLines table;
  int64_t slices;
  Divisor lines_per_slice;
  Divisor line_length;
  Indices indices;
  void* output;
  uint32_t output_size;
  /// Unless its `fault` is null, it gets such an index, and `slices`.
  FaultReporter reporter;
};

void launch_block_gather(const Queue& queue, const BlockGather& gather);

}  // namespace tiercel::cuda
