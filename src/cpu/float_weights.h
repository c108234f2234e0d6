// The constant right-hand matrix of a MatMul, packed once in the type that it has.
#pragma once

#include <optional>

#include "cpu/kernels.h"
#include "cpu/pack.h"

namespace tiercel {

/// A deep matrix is cut into slices whose products are added up, since enough rows of its whole
/// depth would not fit the level 2 cache. Each slice is laid out as `Gemm` says.
class FloatWeights {
 public:
  /// Those of `product`, a MatMul. Absent unless they are one constant matrix with elements.
  static std::optional<FloatWeights> of(const KernelRequest& request, const Node& product);

  /// The stretch of the depth of the slice that starts at `first`.
  Range slice_from(int64_t first) const { return {first, std::min(first + slice_depth_, depth_)}; }
  const float* data(Range slice) const { return data_ + slice.begin * floats_per_step(); }
  DType type() const { return type_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }

  /// Copies a column to elements of `type()` that are `stride` of them apart.
  void read_column(int64_t column, std::byte* target, int64_t stride) const;

 private:
  FloatWeights(const Microkernels& kernels, DType type, int64_t depth, int64_t columns);

  /// The columns that are in panels of 16-bit floats.
  int64_t narrow_columns() const;
  int64_t floats_per_step() const;
  void pack(const MatrixView& slice, float* packed) const;
  void read_column_of(Range slice, int64_t column, std::byte* target, int64_t stride) const;

  const Microkernels* kernels_;
  DType type_;
  int64_t depth_;
  int64_t columns_;
  int64_t slice_depth_;
  const float* data_ = nullptr;
};

}  // namespace tiercel
