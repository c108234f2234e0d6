// What the kernels of RotaryEmbedding share.
#pragma once

#include <string>

#include "ops/kernel.h"

namespace tiercel {

enum RotaryInput : size_t { kRotaryHeads, kRotaryCosines, kRotarySines, kRotaryPositions };

/// How an item and a position count the entries of the positions input, or without that the rows of
/// the tables.
Sizes rotary_token_strides(const KernelContext& context);

std::string describe_bad_position(int64_t table_rows, int64_t position);

}  // namespace tiercel
