#include "cpu/vector_math.h"

#include "cpu/gemm.h"
#include "cpu/pack.h"

namespace tiercel {
namespace {

/// Working out the blocking would take longer than a small recurrent step does.
void multiply_one_tile(const Microkernels& kernels, const Product<float>& product) {
  std::array<const float*, kGemmRows> rows;
  for (int64_t row = 0; row < product.rows; ++row) {
    rows[row] = product.left + row * product.left_stride;
  }
  kernels.gemm[product.rows - 1](
      {.rows = rows.data(),
       .offsets = kOneSegment.data(),
       .segments = 1,
       .depth = product.depth,
       .weights = product.packed,
       .panel_rows = product.depth,
       .upcoming = product.packed,
       .columns = product.columns,
       .output = product.output,
       .output_stride = product.output_stride,
       .epilogue = {product.bias, product.addend, product.addend_stride}});
}

}  // namespace

int64_t VectorMath::packed_size(int64_t depth, int64_t columns) const {
  return tiercel::packed_size(kernels_, depth, columns);
}

void VectorMath::pack(const RightMatrix<float>& matrix, float* packed) const {
  pack_matrix(
      kernels_,
      {matrix.data, matrix.depth, matrix.depth_stride, matrix.columns, matrix.column_stride},
      packed);
}

void VectorMath::multiply(ThreadPool& pool, const Product<float>& product) const {
  if (product.rows == 0 || product.columns == 0) {
    return;
  }
  const bool is_small = product.rows * product.depth * product.columns < kMinThreadedWork;
  if (is_small && product.rows <= kGemmRows) {
    multiply_one_tile(kernels_, product);
    return;
  }
  multiply_all(kernels_, is_small ? ThreadPool::serial() : pool, 1, [&](int64_t) {
    return Gemm{.rows = {product.left, product.rows, product.left_stride},
                .depth = product.depth,
                .weights = product.packed,
                .columns = product.columns,
                .output = {product.output, product.output_stride, product.bias, product.addend,
                           product.addend_stride}};
  });
}

void VectorMath::activate(const Activation& activation, const float* input, float* output,
                          int64_t count) const {
  kernels_.activate(activation, input, output, count);
}

void VectorMath::softmax(float* row, int64_t length) const {
  kernels_.softmax(row, row, 1, length);
}

}  // namespace tiercel
