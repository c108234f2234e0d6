// Some rows of the left matrix of an integer product, which multiply panels of weights in the
// fastest way that is exact for both.
#pragma once

#include "base/integer_loops.h"
#include "ops/kernel.h"

namespace tiercel {

inline constexpr int64_t kMaxBlockRows = 22 * kIntegerTileRows;

/// It belongs to one thread, and its memory is the context's scratch.
class RowBlock {
 public:
  struct Shape {
    int64_t height;
    int64_t depth;
    /// Whether the weights are likely to have any. It is only a matter of speed.
    bool has_zero_points;
  };

  RowBlock(const KernelContext& context, const IntegerLoops& loops, const Shape& shape);

  /// If not, rows must be written to the buffer, and be padded there with their zero point.
  bool can_read_in_place() const { return stride_ == depth_; }
  uint8_t* buffer() const { return buffer_; }
  int64_t buffer_stride() const { return stride_; }

  /// The rows must stay where they are until the next are taken.
  void take(const ByteRows& rows);
  const ByteRows& rows() const { return rows_; }

  /// Writes sums of products of factors that are both without their zero points.
  void multiply(const IntegerPanel& panel, int32_t* sums);

 private:
  struct Tile {
    RunNorms norms;
    bool is_widened;
  };

  ByteRows part(Range rows) const;
  void multiply_tiles(const IntegerPanel& panel, int32_t* sums);
  void multiply_without_runs(const IntegerPanel& panel, Range rows, int32_t* sums);
  void take_off_zero_points(const IntegerPanel& panel, Range rows, int32_t* sums);

  const IntegerLoops& loops_;
  int64_t depth_;
  bool tries_runs_;
  int64_t stride_;
  uint8_t* buffer_;
  int16_t* wide_rows_ = nullptr;
  int16_t* wide_panel_ = nullptr;
  int16_t* run_offsets_ = nullptr;
  ByteRows rows_{};
  const IntegerPanel* widened_panel_ = nullptr;
  bool has_row_sums_ = false;
  std::array<int32_t, kMaxBlockRows> row_sums_;
  std::array<Tile, kMaxBlockRows / kIntegerTileRows> tiles_;
};

}  // namespace tiercel
