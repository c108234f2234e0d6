// Concrete shapes inside the engine, which unlike the public Shape do not allocate.
#pragma once

#include <cstdint>
#include <span>

#include "base/small_vector.h"
#include "tiercel/dtype.h"
#include "tiercel/tensor.h"

namespace tiercel {

using Sizes = SmallVector<int64_t>;

inline Shape to_shape(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

/// Throws if a size is negative, or if the sizes other than 0 multiply beyond 64 bits.
int64_t element_count(std::span<const int64_t> sizes);

int64_t byte_count(DType dtype, std::span<const int64_t> sizes);

/// Row-major strides, in elements.
Sizes dense_strides(const Sizes& sizes);

/// An array seen as three axes: those before one axis, that axis, and those after it.
struct AroundAxis {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

AroundAxis around_axis(const Sizes& sizes, size_t axis);

}  // namespace tiercel
