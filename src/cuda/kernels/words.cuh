// Kernels that only move data see it as words of 1 to 16 bytes, whatever its element type.
#pragma once

#include <cstdint>

#include "cuda/kernels/words.h"

namespace tiercel::cuda {

/// Calls `function` with a zero of the word that is `bytes` wide. All threads take the same branch,
/// so one kernel serves every width at little cost.
template <class Function>
__device__ void with_word(int bytes, const Function& function) {
  switch (bytes) {
    case 1:
      return function(uint8_t{});
    case 2:
      return function(uint16_t{});
    case 4:
      return function(uint32_t{});
    case 8:
      return function(uint64_t{});
    default:
      return function(uint4{});
  }
}

/// A place in an array of words whose width is known only at run time.
template <class Void>
struct WordAt {
  Void* array;
  int64_t index;
};

__device__ inline void copy_word(int bytes, WordAt<const void> source, WordAt<void> target) {
  with_word(bytes, [&](auto zero) {
    using Word = decltype(zero);
    static_cast<Word*>(target.array)[target.index] =
        static_cast<const Word*>(source.array)[source.index];
  });
}

__device__ inline void fill_word(int bytes, const Filler& filler, WordAt<void> target) {
  with_word(bytes, [&](auto zero) {
    using Word = decltype(zero);
    Word* address = static_cast<Word*>(target.array) + target.index;
    if constexpr (sizeof(Word) == kWidestWord) {
      *address = {static_cast<uint32_t>(filler.low), static_cast<uint32_t>(filler.low >> 32U),
                  static_cast<uint32_t>(filler.high), static_cast<uint32_t>(filler.high >> 32U)};
    } else {
      *address = static_cast<Word>(filler.low);
    }
  });
}

__device__ inline int64_t read_index(const Indices& indices, uint32_t place) {
  return indices.are_wide ? static_cast<const int64_t*>(indices.data)[place]
                          : static_cast<const int32_t*>(indices.data)[place];
}

}  // namespace tiercel::cuda
