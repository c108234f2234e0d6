// Walks several strided arrays of one shape in step, in blocks and on threads. Broadcasting and
// strided copies are compiled once on top of this, whatever the operator and the element type.
#pragma once

#include <array>
#include <cstdint>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "tensor/sizes.h"

namespace tiercel {

class LoopNest {
 public:
  static constexpr size_t kMaxArrays = 4;
  /// One number for each array, in elements.
  using PerArray = std::array<int64_t, kMaxArrays>;

  struct Block {
    PerArray offsets;
    int64_t rows;
    int64_t columns;
  };

  /// Drops axes of size 1, and merges those along which every array runs on.
  LoopNest(const Sizes& shape, std::span<const Sizes> strides);

  /// Makes the axis along which `array` is contiguous the rows of the blocks, unless it is their
  /// columns. Returns whether it did.
  bool take_rows_along(size_t array);

  const PerArray& row_strides() const { return axes_[axes_.size() - 2].strides; }
  const PerArray& column_strides() const { return axes_.back().strides; }

  /// Covers the shape with blocks of at most `max_columns` columns. On a serial pool they come in
  /// a fixed order.
  void run(ThreadPool& pool, int64_t max_columns, FunctionRef<void(const Block&)> visit) const;

 private:
  struct Axis {
    int64_t size = 1;
    PerArray strides = {};
  };

  SmallVector<Axis> axes_;  // At least two.
};

/// An array's address, and its strides in elements.
struct Strided {
  void* data;
  Sizes strides;
};

/// Transpose, Slice, Concat, Split, Expand and Tile are all this. The arrays must not overlap.
void copy_strided(ThreadPool& pool, DType dtype, const Sizes& shape, const Strided& source,
                  const Strided& target);

}  // namespace tiercel
