#include <algorithm>

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/strided_copy.h"
#include "cuda/kernels/words.cuh"

namespace tiercel::cuda {
namespace {

/// The loads that a thread has in flight.
constexpr int kWordsPerThread = 4;

int64_t word_count(std::span<const WalkedAxis> axes) {
  int64_t count = 1;
  for (const WalkedAxis& axis : axes) {
    count *= axis.size.value();
  }
  return count;
}

/// Several copies, each with blocks of its own, in which neighbouring threads take neighbouring
/// words of the target.
template <int kParts, int kAxes>
struct CopyParts {
  static constexpr int kThreads = 128;

  struct Part {
    const void* source;
    void* target;
    uint32_t count;
    uint32_t first_block;
    int16_t first_axis;
    int16_t end_axis;
    int word_bytes;
  };

  Part parts[kParts];
  WalkedAxis axes[kAxes];
  int part_count;
  int axis_count;
  uint32_t blocks;

  /// Returns false if there is no room for it.
  bool add(const WordCopy& copy) {
    const auto end_axis = static_cast<int>(axis_count + copy.axes.size());
    if (part_count == kParts || end_axis > kAxes) {
      return false;
    }
    const auto count = static_cast<uint32_t>(word_count(copy.axes));
    parts[part_count++] = {copy.source,
                           copy.target,
                           count,
                           blocks,
                           static_cast<int16_t>(axis_count),
                           static_cast<int16_t>(end_axis),
                           copy.word_bytes};
    std::copy(copy.axes.begin(), copy.axes.end(), axes + axis_count);
    axis_count = end_axis;
    blocks += blocks_for(count, kThreads * kWordsPerThread);
    return true;
  }

  __device__ void operator()() const {
    int chosen = 0;
    while (chosen + 1 < part_count && parts[chosen + 1].first_block <= blockIdx.x) {
      ++chosen;
    }
    const Part& part = parts[chosen];
    const uint32_t first =
        (blockIdx.x - part.first_block) * kThreads * kWordsPerThread + threadIdx.x;
    uint32_t rests[kWordsPerThread];
    int32_t sources[kWordsPerThread] = {};
    int32_t targets[kWordsPerThread] = {};
#pragma unroll
    for (int i = 0; i < kWordsPerThread; ++i) {
      const uint32_t index = first + i * kThreads;
      rests[i] = index < part.count ? index : 0;
    }
#pragma unroll 1
    for (int axis = part.first_axis; axis < part.end_axis; ++axis) {
#pragma unroll
      for (int i = 0; i < kWordsPerThread; ++i) {
        const auto position = static_cast<int32_t>(axes[axis].size.split(rests[i]));
        sources[i] += position * axes[axis].source_stride;
        targets[i] += position * axes[axis].target_stride;
      }
    }
    with_word(part.word_bytes, [&](auto zero) {
      using Word = decltype(zero);
      Word words[kWordsPerThread];
#pragma unroll
      for (int i = 0; i < kWordsPerThread; ++i) {
        words[i] = static_cast<const Word*>(part.source)[sources[i]];
      }
#pragma unroll
      for (int i = 0; i < kWordsPerThread; ++i) {
        if (first + i * kThreads < part.count) {
          static_cast<Word*>(part.target)[targets[i]] = words[i];
        }
      }
    });
  }
};

/// Launches as many of the copies as fit in one kernel, and gives the others.
template <class Body>
std::span<const WordCopy> launch_some(const Queue& queue, std::span<const WordCopy> copies) {
  Body body{};
  while (!copies.empty() && body.add(copies.front())) {
    copies = copies.subspan(1);
  }
  launch(queue, dim3(body.blocks), body);
  return copies;
}

constexpr int kTileThreads = 256;
constexpr int kTileWords = kTileThreads * kWordsPerThread;
constexpr int kMaxOuterAxes = 6;

/// The source is dense along its rows, and the target along its columns.
struct Tiling {
  struct Side {
    uint32_t size;
    /// In the array that is not dense along it.
    int32_t stride;
    Divisor tile;
    Divisor tile_count;
  };

  const void* source;
  void* target;
  Side rows;
  Side columns;
  int outer_count;
  WalkedAxis outer[kMaxOuterAxes];
};

/// Each block turns one tile round in shared memory, so that reads and writes are both coalesced.
template <class Word>
struct TransposeTiles {
  static constexpr int kThreads = kTileThreads;
  Tiling job;

  __device__ void operator()() const {
    // An odd pitch spreads a row over the banks. It adds at most half, to a tile of two rows.
    __shared__ Word tile[kTileWords * 3 / 2];
    const uint32_t pitch = job.rows.tile.value() | 1U;
    uint32_t rest = blockIdx.x;
    const uint32_t first_column = job.columns.tile_count.split(rest) * job.columns.tile.value();
    const uint32_t first_row = job.rows.tile_count.split(rest) * job.rows.tile.value();
    const uint32_t columns = min(job.columns.tile.value(), job.columns.size - first_column);
    const uint32_t rows = min(job.rows.tile.value(), job.rows.size - first_row);
    const Word* source = static_cast<const Word*>(job.source) + first_row +
                         int64_t{first_column} * job.columns.stride;
    Word* target =
        static_cast<Word*>(job.target) + first_column + int64_t{first_row} * job.rows.stride;
#pragma unroll 1
    for (int axis = 0; axis < job.outer_count; ++axis) {
      const int64_t position = job.outer[axis].size.split(rest);
      source += position * job.outer[axis].source_stride;
      target += position * job.outer[axis].target_stride;
    }
    Word words[kWordsPerThread];
    int32_t slots[kWordsPerThread];
#pragma unroll
    for (int i = 0; i < kWordsPerThread; ++i) {
      uint32_t column = threadIdx.x + i * kThreads;
      const uint32_t row = job.rows.tile.split(column);
      const bool is_inside = row < rows && column < columns;
      words[i] = source[is_inside ? int64_t{column} * job.columns.stride + row : 0];
      slots[i] = is_inside ? static_cast<int32_t>(column * pitch + row) : -1;
    }
#pragma unroll
    for (int i = 0; i < kWordsPerThread; ++i) {
      if (slots[i] >= 0) {
        tile[slots[i]] = words[i];
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kWordsPerThread; ++i) {
      uint32_t row = threadIdx.x + i * kThreads;
      const uint32_t column = job.columns.tile.split(row);
      if (row < rows && column < columns) {
        target[int64_t{row} * job.rows.stride + column] = tile[column * pitch + row];
      }
    }
  }
};

/// A tile takes the whole axis, or else whole warps of it, in at most `room` words.
Tiling::Side cut_side(uint32_t size, int32_t stride, uint32_t room) {
  const uint32_t tile = size <= room       ? size
                        : room < kWarpSize ? room
                                           : room / kWarpSize * kWarpSize;
  return {size, stride, Divisor(tile), Divisor(blocks_for(size, tile))};
}

/// Returns false, having launched nothing, if tiles would not pay.
bool launch_tiles(const Queue& queue, const WordCopy& copy) {
  const std::vector<WalkedAxis>& axes = copy.axes;
  const auto rows = std::find_if(axes.begin(), axes.end(),
                                 [](const WalkedAxis& axis) { return axis.source_stride == 1; });
  if (rows == axes.end() || rows == axes.begin() || axes.size() > kMaxOuterAxes + 2) {
    return false;
  }
  const WalkedAxis& columns = axes.front();
  if (columns.target_stride != 1 || columns.source_stride == 0 || copy.word_bytes == kWidestWord ||
      rows->size.value() * columns.size.value() < kTileThreads) {
    return false;
  }
  Tiling job{};
  job.source = copy.source;
  job.target = copy.target;
  job.columns = cut_side(columns.size.value(), columns.source_stride,
                         std::max<uint32_t>(kWarpSize, kTileWords / rows->size.value()));
  job.rows =
      cut_side(rows->size.value(), rows->target_stride, kTileWords / job.columns.tile.value());
  job.outer_count = static_cast<int>(axes.size()) - 2;
  std::copy(rows + 1, axes.end(), std::copy(axes.begin() + 1, rows, job.outer));
  const dim3 grid(static_cast<uint32_t>(word_count({job.outer, axes.size() - 2})) *
                  job.rows.tile_count.value() * job.columns.tile_count.value());
  if (copy.word_bytes == 1) {
    launch(queue, grid, TransposeTiles<uint8_t>{job});
  } else if (copy.word_bytes == 2) {
    launch(queue, grid, TransposeTiles<uint16_t>{job});
  } else if (copy.word_bytes == 4) {
    launch(queue, grid, TransposeTiles<uint32_t>{job});
  } else {
    launch(queue, grid, TransposeTiles<uint64_t>{job});
  }
  return true;
}

}  // namespace

void launch_copies(const Queue& queue, std::span<const WordCopy> copies) {
  if (copies.size() == 1 && launch_tiles(queue, copies.front())) {
    return;
  }
  // A kernel with few parameters starts sooner.
  constexpr int kFewParts = 4;
  constexpr int kFewAxes = 8;
  size_t axis_count = 0;
  for (const WordCopy& copy : copies) {
    axis_count += copy.axes.size();
  }
  const bool are_few = copies.size() <= kFewParts && axis_count <= kFewAxes;
  while (!copies.empty()) {
    copies = are_few ? launch_some<CopyParts<kFewParts, kFewAxes>>(queue, copies)
                     : launch_some<CopyParts<32, 64>>(queue, copies);
  }
}

}  // namespace tiercel::cuda
