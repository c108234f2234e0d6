// Copies between strided arrays. "cuda/lowering/copy.h" offers them in the engine's terms.
#pragma once

#include <span>
#include <vector>

#include "cuda/kernels/queue.h"
#include "cuda/kernels/words.h"

namespace tiercel::cuda {

/// Of fewer than 2^31 words. Every axis has two or more, so there are at most 30.
struct WordCopy {
  const void* source;
  void* target;
  int word_bytes;
  std::vector<WalkedAxis> axes;
};

/// The copies run in any order, many to a kernel.
void launch_copies(const Queue& queue, std::span<const WordCopy> copies);

}  // namespace tiercel::cuda
