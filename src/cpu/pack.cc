#include "cpu/pack.h"

#include <algorithm>

namespace tiercel {
namespace {

// A cache line of a column's elements is read before the next column's.
constexpr int64_t kRowsAtOnce = 16;

/// Every processor has vectors of four floats, and packing is bound by memory with those.
constexpr int64_t kQuad = 4;
using Quad = float __attribute__((vector_size(kQuad * sizeof(float))));

Quad read_quad(const void* data, int64_t index) {
  Quad quad;
  std::memcpy(&quad, static_cast<const char*>(data) + index * sizeof(float), sizeof(quad));
  return quad;
}

void write_quad(Quad quad, float* target) { std::memcpy(target, &quad, sizeof(quad)); }

/// Packs four columns whose elements follow each other, for a multiple of four `rows`.
void transpose_columns(const MatrixView& matrix, int64_t origin, Range rows, Quad scales,
                       int64_t width, float* target) {
  const void* data = matrix.data;
  const int64_t stride = matrix.column_stride;
  for (int64_t row = rows.begin; row < rows.end; row += kQuad) {
    const Quad a = read_quad(data, origin + row);
    const Quad b = read_quad(data, origin + row + stride);
    const Quad c = read_quad(data, origin + row + 2 * stride);
    const Quad d = read_quad(data, origin + row + 3 * stride);
    const auto write_two = [&](Quad ab, Quad cd, int64_t first) {
      write_quad(__builtin_shufflevector(ab, cd, 0, 1, 4, 5) * scales, target + first * width);
      write_quad(__builtin_shufflevector(ab, cd, 2, 3, 6, 7) * scales,
                 target + (first + 1) * width);
    };
    write_two(__builtin_shufflevector(a, b, 0, 4, 1, 5), __builtin_shufflevector(c, d, 0, 4, 1, 5),
              row);
    write_two(__builtin_shufflevector(a, b, 2, 6, 3, 7), __builtin_shufflevector(c, d, 2, 6, 3, 7),
              row + 2);
  }
}

/// Packs four columns, the first of which starts at `origin`.
void pack_quad(const MatrixView& matrix, int64_t origin, Range rows, Quad scales, int64_t width,
               float* target) {
  if (matrix.depth_stride == 1) {
    const Range whole{rows.begin, rows.end - rows.size() % kQuad};
    transpose_columns(matrix, origin, whole, scales, width, target);
    rows.begin = whole.end;
  }
  const void* data = matrix.data;
  const int64_t across = matrix.column_stride;
  const int64_t down = matrix.depth_stride;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t at = origin + row * down;
    const Quad quad =
        across == 1 ? read_quad(data, at)
                    : Quad{read_float(data, at), read_float(data, at + across),
                           read_float(data, at + 2 * across), read_float(data, at + 3 * across)};
    write_quad(quad * scales, target + row * width);
  }
}

/// Packs `rows` of one segment, which starts at `origin`, for the columns of one panel.
void pack_rows(const MatrixView& matrix, int64_t origin, Range rows, Range columns, int64_t width,
               float* target) {
  const float* scales = matrix.column_scales;
  int64_t column = columns.begin;
  for (; column + kQuad <= columns.end; column += kQuad) {
    pack_quad(matrix, origin + column * matrix.column_stride, rows,
              scales != nullptr ? read_quad(scales, column) : Quad{1, 1, 1, 1}, width,
              target + column - columns.begin);
  }
  for (; column < columns.end; ++column) {
    const float scale = scales != nullptr ? scales[column] : 1;
    const int64_t first = origin + column * matrix.column_stride;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      target[row * width + column - columns.begin] =
          read_float(matrix.data, first + row * matrix.depth_stride) * scale;
    }
  }
}

}  // namespace

// A few rows go across all panels at a time, so that the source is read in long runs.
void copy_panels(const Microkernels& kernels, const MatrixView& matrix, int64_t element_bytes,
                 void* packed) {
  constexpr int64_t kPiece = sizeof(Quad);
  const int64_t depth = matrix.depth;
  const int64_t stride = matrix.depth_stride * element_bytes;
  const int64_t width = kernels.panel_width * element_bytes;
  for (int64_t top = 0; top < depth; top += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, depth - top);
    for (int64_t first = 0, end = matrix.columns * element_bytes; first < end; first += width) {
      const std::byte* source = static_cast<const std::byte*>(matrix.data) + top * stride + first;
      std::byte* target = static_cast<std::byte*>(packed) + first * depth + top * width;
      for (int64_t row = 0; row < rows; ++row, source += stride, target += width) {
        int64_t at = 0;
        for (; at + kPiece <= width; at += kPiece) {
          std::memcpy(target + at, source + at, kPiece);
        }
        std::copy(source + at, source + width, target + at);
      }
    }
  }
}

void pack_matrix(const Microkernels& kernels, const MatrixView& matrix, float* packed) {
  int64_t first = 0;
  if (matrix.column_stride == 1 && matrix.segments == 1 && matrix.column_scales == nullptr) {
    first = matrix.columns - matrix.columns % kernels.panel_width;
    copy_panels(kernels, matrix.columns_from(0, first), sizeof(float), packed);
  }
  for (; first < matrix.columns; first += kernels.panel_width) {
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
