// The constant right-hand matrix of a MatMul, packed once in the type that it has.
#pragma once

#include <optional>

#include "cpu/kernels.h"

namespace tiercel {

/// Laid out as `Gemm` says.
class FloatWeights {
 public:
  /// Those of `product`, a MatMul. Absent unless they are one constant matrix.
  static std::optional<FloatWeights> of(const KernelRequest& request, const Node& product);

  const float* data() const { return data_; }
  DType type() const { return type_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }

  /// Copies a column to elements of `type()` that are `stride` of them apart.
  void read_column(int64_t column, std::byte* target, int64_t stride) const;

 private:
  FloatWeights(const Microkernels& kernels, DType type, int64_t depth, int64_t columns)
      : kernels_(&kernels), type_(type), depth_(depth), columns_(columns) {}

  /// The columns that are in panels of 16-bit floats.
  int64_t narrow_columns() const;
  void pack(const std::byte* source, bool transposed, float* packed) const;

  const Microkernels* kernels_;
  DType type_;
  int64_t depth_;
  int64_t columns_;
  const float* data_ = nullptr;
};

}  // namespace tiercel
