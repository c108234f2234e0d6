// Matrix products as the GPU is asked for them, and the kernels for what cuBLASLt does not do.
#pragma once

#include <cstdint>

#include "cuda/kernels/queue.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

/// `count` products of dense row-major matrices, [rows, depth] by [depth, columns].
struct ProductShape {
  DType dtype;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  /// Whether the right matrix is stored as [columns, depth].
  bool transposes_right;
  int64_t count = 1;
  /// Elements from one product's matrix to the next one's: whole matrices, or none.
  int64_t left_stride = 0;
  int64_t right_stride = 0;
  int64_t result_stride = 0;

  bool operator==(const ProductShape&) const = default;
};

struct Matrices {
  const void* left;
  const void* right;
  void* result;
};

/// Takes any sizes, a depth of 0 too, and is slow.
void launch_plain_product(const Queue& queue, const ProductShape& shape, const Matrices& matrices);

/// Float16 rows that are copied without the padding at their ends.
struct PaddedRows {
  int64_t rows;
  int64_t columns;
  int64_t padded_columns;
  const void* source;
  void* target;
};

void launch_trim(const Queue& queue, const PaddedRows& job);

}  // namespace tiercel::cuda
