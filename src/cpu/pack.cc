#include "cpu/pack.h"

#include <algorithm>

namespace tiercel {
namespace {

// A cache line of a column's elements is read before the next column's.
constexpr int64_t kRowsAtOnce = 16;

/// Packs `rows` of one segment, which starts at `origin`, for the columns of one panel.
void pack_rows(const MatrixView& matrix, int64_t origin, Range rows, Range columns, int64_t width,
               float* target) {
  for (int64_t column = columns.begin; column < columns.end; ++column) {
    const float scale = matrix.column_scales != nullptr ? matrix.column_scales[column] : 1;
    const int64_t first = origin + column * matrix.column_stride;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      target[row * width + column - columns.begin] =
          read_float(matrix.data, first + row * matrix.depth_stride) * scale;
    }
  }
}

}  // namespace

void pack_matrix(const Microkernels& kernels, const MatrixView& matrix, float* packed) {
  for (int64_t first = 0; first < matrix.columns; first += kernels.panel_width) {
    const Range columns{first, std::min(first + kernels.panel_width, matrix.columns)};
    const int64_t width = round_up(columns.size(), kernels.lanes);
    float* panel = packed + first * matrix.segments * matrix.depth;
    if (width != columns.size()) {
      std::fill_n(panel, matrix.segments * matrix.depth * width, 0.0F);
    }
    for (int64_t row = 0; row < matrix.depth; row += kRowsAtOnce) {
      for (int64_t segment = 0; segment < matrix.segments; ++segment) {
        pack_rows(matrix, segment * matrix.segment_stride,
                  {row, std::min(row + kRowsAtOnce, matrix.depth)}, columns, width,
                  panel + segment * matrix.depth * width);
      }
    }
  }
}

}  // namespace tiercel
