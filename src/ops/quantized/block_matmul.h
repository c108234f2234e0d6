// The product of floats with a matrix of small integers that has a scale for each block of each
// column: y = activation(a @ ((weights - zero_points) * scales) + bias + addend).
#pragma once

#include <cstdint>
#include <string_view>

#include "base/integer.h"
#include "ir/attributes.h"

namespace tiercel {

/// What com.microsoft.MatMulNBits becomes. It has that operator's attributes, with any multiple of
/// 16 as a block size. Its first four inputs are MatMul's, with the weights as bytes: one column
/// after the other, each of whole blocks, with the first element in the lowest bits.
inline constexpr std::string_view kBlockMatMulOp = "tiercel.BlockMatMul";

/// A float for each block of each column.
inline constexpr size_t kBlockScales = 4;
/// Floats like the scales, or packed like the weights, with those of each column starting a byte.
/// Without this input they are in the middle of the range.
inline constexpr size_t kBlockZeroPoints = 5;
/// For each step of the depth, the block whose scale and zero point it has. May be left out.
inline constexpr size_t kBlockIndices = 6;

/// It looks up rows of such weights, among other kinds of table.
inline constexpr std::string_view kBlockGatherOp = "com.microsoft.GatherBlockQuantized";

/// Its flag for a lookup that was a Gather, to which an index that is out of range is an error.
inline constexpr std::string_view kChecksIndices = "tiercel.checks_indices";

/// Every block's length is a multiple of this.
inline constexpr int64_t kSmallestBlock = 16;

/// The attributes of such a product.
struct BlockMatrix {
  /// Throws for attributes that make no sense.
  static BlockMatrix of(const Attributes& attributes);

  Attributes attributes() const;

  int64_t blocks() const { return ceil_div(depth, block); }
  int64_t column_bytes() const { return blocks() * (block / 8 * bits); }
  int64_t zero_point_bytes() const { return ceil_div(blocks() * bits, 8); }
  int middle() const { return 1 << (bits - 1); }

  int64_t depth;
  int64_t columns;
  int64_t block;
  int bits;
  /// Whether the model lets each block of a row of `a` be rounded to 8 bits, with its largest
  /// magnitude as 127.
  bool rounds_input = false;
};

/// An element of an array of unsigned integers of 2, 4 or 8 bits.
inline int packed_element(const uint8_t* bytes, int bits, int64_t index) {
  const int64_t position = index * bits;
  return (bytes[position >> 3] >> (position & 7)) & ((1 << bits) - 1);
}

}  // namespace tiercel
