// Lays out the right-hand matrix of a product in the panels that the microkernel reads.
#pragma once

#include <cstdint>
#include <cstring>

#include "base/integer.h"
#include "microkernels/microkernels.h"

namespace tiercel {

/// An element of a float32 constant, which may lie unaligned in the model's file.
inline float read_float(const void* data, int64_t index) {
  float value = 0;
  std::memcpy(&value, static_cast<const char*>(data) + index * sizeof(float), sizeof(float));
  return value;
}

/// A float32 matrix of `segments * depth` rows, anywhere in memory. Strides are in elements.
struct MatrixView {
  const void* data;
  int64_t depth;
  int64_t depth_stride;
  int64_t columns;
  int64_t column_stride;
  int64_t segments = 1;
  int64_t segment_stride = 0;
  /// Multiplies each column. May be null.
  const float* column_scales = nullptr;

  /// At most `count` columns, from `first` on.
  MatrixView columns_from(int64_t first, int64_t count) const {
    MatrixView part = *this;
    part.data = static_cast<const char*>(data) + first * column_stride * sizeof(float);
    part.columns = std::min(count, columns - first);
    part.column_scales = column_scales != nullptr ? column_scales + first : nullptr;
    return part;
  }
};

/// A dense matrix, or the transpose of one.
inline MatrixView matrix_view(const void* data, int64_t depth, int64_t columns, bool transposed) {
  return {data, depth, transposed ? 1 : columns, columns, transposed ? depth : 1};
}

/// In elements.
inline int64_t packed_size(const Microkernels& kernels, int64_t rows, int64_t columns) {
  return checked_multiply(rows, round_up(columns, kernels.lanes));
}

/// For a view of one segment whose columns follow each other and fill whole panels. Its elements
/// may have any size.
void copy_panels(const Microkernels& kernels, const MatrixView& matrix, int64_t element_bytes,
                 void* packed);

void pack_matrix(const Microkernels& kernels, const MatrixView& matrix, float* packed);

}  // namespace tiercel
