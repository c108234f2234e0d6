// What the kernels of RotaryEmbedding share, and the form of it that rewrites make.
#pragma once

#include <string>

#include "ops/kernel.h"

namespace tiercel {

enum RotaryInput : size_t { kRotaryHeads, kRotaryCosines, kRotarySines, kRotaryPositions };

/// Copies heads of floats to [batch, heads, positions, depth], and turns the first "turned"
/// elements of each in pairs, which may be "interleaved". The cosines and the sines broadcast to
/// the result but for their last axis, which has one angle for each pair or for each turned
/// element.
///
/// An input of four axes has the result's shape. One of [batch, positions, columns] has heads of
/// "depth" elements, and "parts" has three numbers for each output: its first column, its number of
/// heads, and whether it is turned.
inline constexpr std::string_view kSplitHeadsOp = "tiercel.SplitHeads";

/// Whether rewrites may give a kSplitHeadsOp this type.
inline bool can_split_heads(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16;
}

/// One output of a kSplitHeadsOp.
struct HeadPart {
  static HeadPart of(const Attributes& attributes, size_t output);

  int64_t first_column = 0;
  int64_t heads = 0;
  bool is_turned = true;
};

/// How an item, a head and a position count the elements of such a node's input.
Sizes split_head_strides(const Operand& input, int64_t depth);

/// How an item and a position count the entries of the positions input, or without that the rows of
/// the tables.
Sizes rotary_token_strides(const KernelContext& context);

std::string describe_bad_position(int64_t table_rows, int64_t position);

}  // namespace tiercel
