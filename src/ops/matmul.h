// The matrix product, which Gemm becomes too: y = activation(a @ b + bias + addend).
#pragma once

#include <cstdint>
#include <string_view>

#include "ops/kernel.h"

namespace tiercel {

/// The flag of a MatMul whose second input has its last two axes swapped.
inline constexpr std::string_view kTransposeB = "tiercel.transpose_b";

/// The flag of a MatMul whose second input is a constant of 16-bit floats, whatever the first is.
inline constexpr std::string_view kNarrowWeights = "tiercel.narrow_weights";

/// Weights of fewer elements take too little memory for their form to matter.
inline constexpr size_t kLeastLargeWeights = 1 << 14;

/// The input that fusion adds: one number for each column.
inline constexpr size_t kMatMulBias = 2;

/// The input that is added for a device: a residual, with the type and shape of the output.
inline constexpr size_t kMatMulAddend = 3;

/// A MatMul as a batch of products of [rows, depth] and [depth, columns].
struct MatMulShape {
  /// The matrices are the first input and input `second`.
  explicit MatMulShape(const KernelContext& context, size_t second = 1);

  /// Which matrix of the first input (0) or the second (1) product `index` reads.
  int64_t matrix_of(size_t input, int64_t index) const;

  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool transpose_b;
  Sizes batch;
  std::array<Sizes, 2> batch_strides;
};

/// The plain product of dense operands, without bias or activation.
void multiply_doubles(KernelContext& context, const MatMulShape& shape, const double* a,
                      const double* b, double* result);

/// Applies the node's bias, addend and activation to a plain product.
void finish_product(const KernelContext& context, int64_t columns, double* result);

}  // namespace tiercel
