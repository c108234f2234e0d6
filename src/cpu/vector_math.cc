#include "cpu/vector_math.h"

#include <cstring>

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
  kernels.gemm({.rows = rows.data(),
                .row_count = product.rows,
                .offsets = kOneSegment.data(),
                .segments = 1,
                .depth = product.depth,
                .weights = product.packed,
                .columns = product.columns,
                .output = product.output,
                .output_stride = product.output_stride,
                .epilogue = {product.bias, product.addend, product.addend_stride}});
}

// Every supported processor has vectors of this size, so they need no dispatch.
using Quad = float __attribute__((vector_size(4 * sizeof(float))));

void transpose_square(const float* source, int64_t source_stride, float* target,
                      int64_t target_stride) {
  const auto load = [&](int64_t index) {
    Quad line;
    std::memcpy(&line, source + index * source_stride, sizeof(Quad));
    return line;
  };
  const auto store = [&](int64_t index, Quad line) {
    std::memcpy(target + index * target_stride, &line, sizeof(Quad));
  };
  const auto low = [](Quad a, Quad b) { return Quad{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Quad a, Quad b) { return Quad{a[2], b[2], a[3], b[3]}; };
  const Quad even_low = low(load(0), load(2));
  const Quad even_high = high(load(0), load(2));
  const Quad odd_low = low(load(1), load(3));
  const Quad odd_high = high(load(1), load(3));
  store(0, low(even_low, odd_low));
  store(1, high(even_low, odd_low));
  store(2, low(even_high, odd_high));
  store(3, high(even_high, odd_high));
}

/// Attention packs in every run, so the usual panels get loops that move several elements at once.
void pack_panel(const Microkernels& kernels, const RightMatrix<float> panel, float* packed) {
  const int64_t width = panel.columns;
  const bool is_whole = width % kernels.lanes == 0 && width % 4 == 0;
  if (is_whole && panel.column_stride == 1) {
    for (int64_t k = 0; k < panel.depth; ++k) {
      for (int64_t column = 0; column < width; column += 4) {
        std::memcpy(packed + k * width + column, panel.data + k * panel.depth_stride + column,
                    sizeof(Quad));
      }
    }
  } else if (is_whole && panel.depth_stride == 1 && panel.depth % 4 == 0) {
    for (int64_t column = 0; column < width; column += 4) {
      for (int64_t k = 0; k < panel.depth; k += 4) {
        transpose_square(panel.data + column * panel.column_stride + k, panel.column_stride,
                         packed + k * width + column, width);
      }
    }
  } else {
    pack_matrix(kernels, {panel.data, panel.depth, panel.depth_stride, width, panel.column_stride},
                packed);
  }
}

}  // namespace

int64_t VectorMath::packed_size(int64_t depth, int64_t columns) const {
  return tiercel::packed_size(kernels_, depth, columns);
}

void VectorMath::pack(const RightMatrix<float>& matrix, float* packed) const {
  for (int64_t first = 0; first < matrix.columns && matrix.depth > 0;
       first += kernels_.panel_width) {
    RightMatrix<float> panel = matrix;
    panel.data += first * matrix.column_stride;
    panel.columns = std::min(kernels_.panel_width, matrix.columns - first);
    pack_panel(kernels_, panel, packed + first * matrix.depth);
  }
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
