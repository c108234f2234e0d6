// Strided copies for any lowering to queue, and what else those that move data share.
#pragma once

#include <span>
#include <vector>

#include "cuda/kernels/words.h"
#include "cuda/lowering.h"
#include "ops/strided_copy.h"

namespace tiercel::cuda {

/// Queues copies of elements of `dtype`, which run in any order. Each may be empty, must have at
/// most kMaxElements, and needs no more alignment than that of an element.
void queue_copies(CudaStream& stream, DType dtype, std::span<const StridedCopy> copies);

inline void queue_copy(CudaStream& stream, DType dtype, const StridedCopy& copy) {
  queue_copies(stream, dtype, {&copy, 1});
}

/// Whether it is a tensor whose elements are whole bytes, and no strings.
bool is_movable(const Type& type);

/// Whether it holds int32 or int64.
bool is_index(const Type& type);
Indices indices_of(const Operand& operand);

/// The bytes of the widest word of which a run of `bytes` is made.
int widest_word(int64_t bytes);

/// A null `element` is zero.
Filler make_filler(DType dtype, const void* element);

/// A WalkedAxis before it is merged. Lists of these start with the innermost too.
struct PlainAxis {
  int64_t size;
  int64_t source_stride;
  int64_t target_stride;
};

/// Drops axes of size 1, and merges those along which both arrays run on. None may be empty.
std::vector<WalkedAxis> merge_axes(std::span<const PlainAxis> axes);

}  // namespace tiercel::cuda
