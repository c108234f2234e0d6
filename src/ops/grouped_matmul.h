// GroupedMatMul: each row is multiplied by the matrices of the experts that it chose. This is the
// driver that its kernels share.
#pragma once

#include <span>

#include "ops/dense_math.h"
#include "ops/kernel.h"

namespace tiercel {

enum GroupedInput : size_t { kGroupedRows, kGroupedWeights, kGroupedChoices, kGroupedBias };

/// The sizes of the weights, whichever way they are stored.
struct Experts {
  Experts(const Attributes& attributes, std::span<const int64_t> shape)
      : is_transposed(attributes.flag("transB")),
        count(shape[0]),
        depth(shape[is_transposed ? 2 : 1]),
        columns(shape[is_transposed ? 1 : 2]) {}

  template <class T>
  RightMatrix<T> matrix(const T* weights, int64_t expert) const {
    return {weights + expert * depth * columns, depth, is_transposed ? 1 : columns, columns,
            is_transposed ? depth : 1};
  }

  bool is_transposed;
  int64_t count;
  int64_t depth;
  int64_t columns;
};

/// For float and double. `packed` holds each expert's packed matrix in turn. If it is null, those
/// that are chosen are packed from the input.
template <class T>
void run_grouped_matmul(KernelContext& context, const DenseMath<T>& math, const T* packed);

}  // namespace tiercel
