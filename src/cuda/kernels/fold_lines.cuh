// Folds each line of an array into one total. The order of operations follows from the sizes and
// the GPU alone, so results repeat.
//
// A Folder has the types Wide, in which it takes elements, and Partial; and the functions
//   Partial start(), the total of nothing;
//   Wide pivot(outer, column), a number of its choice for a line;
//   Partial term(Wide value, uint32_t position, Wide pivot);
//   Partial combine(Partial, Partial);
//   void finish(uint32_t total, Partial).
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/kernels/any_number.cuh"
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/lines.h"

namespace tiercel::cuda {

inline constexpr int kFoldThreads = 256;
/// How many loads a thread has under way at once.
inline constexpr int kFoldDepth = 4;

/// Reads packs of 4 floats.
template <class T>
struct PackReader {
  static constexpr int kCount = 4;
  using Stored = T;

  __device__ static Pack<T, kCount> load(const Lines& lines, uint32_t pack) {
    return load_pack<kCount>(static_cast<const T*>(lines.values) + pack * kCount);
  }
  __device__ static double widen(T value) { return to_float(value); }
};

template <class Wide>
struct ElementReader {
  static constexpr int kCount = 1;
  using Stored = Wide;

  __device__ static Pack<Wide, 1> load(const Lines& lines, uint32_t index) {
    return {load_wide<Wide>(lines.dtype, lines.values, index)};
  }
  __device__ static Wide widen(Wide value) { return value; }
};

/// The array as [outer, rows, columns] of packs. A tile is `width` columns of one piece of the
/// rows, with `team` threads to each column. Both are powers of two.
struct FoldTiling {
  uint32_t rows;
  uint32_t columns;
  /// Whether a pack lies along one line, rather than across several.
  bool is_along;
  uint32_t width;
  uint32_t team;
  Divisor tiles_across;
  Divisor pieces;
  uint32_t piece_rows;
  uint32_t tile_count;
};

inline FoldTiling tile_lines(const Queue& queue, const Lines& lines, int64_t pack) {
  const auto power_of_two = [](int64_t least) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
  };
  const bool is_along = lines.inner == 1;
  const int64_t rows = is_along ? lines.length / pack : lines.length;
  const int64_t columns = is_along ? 1 : lines.inner / pack;
  const int64_t width = std::min<int64_t>(power_of_two(columns), kWarpSize);
  const int64_t tiles_across = blocks_for(columns, width);
  // So many threads to a column would fill the GPU.
  const int64_t wanted =
      blocks_for(int64_t{queue.multiprocessors} * 1024, lines.outer * tiles_across * width);
  const int64_t useful = std::min<int64_t>(wanted, blocks_for(rows, kFoldDepth));
  // A warp should read neighbouring elements.
  const int64_t least = std::min(kWarpSize / width, rows);
  const int64_t team = std::min(power_of_two(std::max(useful, least)), kFoldThreads / width);
  // Pieces cost a second kernel, which a few more rounds of loads do not repay.
  const int64_t pieces = useful > 4 * team || rows > 64 * kFoldDepth * team
                             ? std::clamp<int64_t>(useful / team, 1, 256)
                             : 1;
  return {static_cast<uint32_t>(rows),
          static_cast<uint32_t>(columns),
          is_along,
          static_cast<uint32_t>(width),
          static_cast<uint32_t>(team),
          Divisor(tiles_across),
          Divisor(pieces),
          blocks_for(rows, pieces),
          static_cast<uint32_t>(lines.outer * tiles_across * pieces)};
}

template <class Folder, class Reader>
struct FoldTiles {
  static constexpr int kThreads = kFoldThreads;
  static constexpr int kCount = Reader::kCount;
  using Partial = typename Folder::Partial;

  Folder folder;
  Lines lines;
  FoldTiling tiling;
  /// As [outer, inner, pieces]. Null if each is a total.
  Partial* partials;

  struct Share {
    uint32_t outer;
    uint32_t column;
    uint32_t first_row;
    uint32_t end_row;
  };

  __device__ void fold_share(const Share& share, Partial (&totals)[kCount]) const {
    typename Folder::Wide pivots[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      pivots[i] = folder.pivot(share.outer, tiling.is_along ? 0 : share.column * kCount + i);
    }
    for (uint32_t first = share.first_row; first < share.end_row;
         first += kFoldDepth * tiling.team) {
      Pack<typename Reader::Stored, kCount> packs[kFoldDepth];
#pragma unroll
      for (int step = 0; step < kFoldDepth; ++step) {
        // A load beyond the end reads the first row again, so that none needs a branch.
        const uint32_t row = first + step * tiling.team;
        const uint32_t safe_row = row < share.end_row ? row : first;
        packs[step] = Reader::load(
            lines, (share.outer * tiling.rows + safe_row) * tiling.columns + share.column);
      }
#pragma unroll
      for (int step = 0; step < kFoldDepth; ++step) {
        const uint32_t row = first + step * tiling.team;
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          if (row < share.end_row) {
            const uint32_t position = tiling.is_along ? row * kCount + i : row;
            totals[i] = folder.combine(
                totals[i], folder.term(Reader::widen(packs[step].items[i]), position, pivots[i]));
          }
        }
      }
    }
  }

  /// Leaves the team's totals with its first member. All threads of the block come here.
  __device__ void fold_team(uint32_t member, Partial (&totals)[kCount]) const {
    __shared__ Partial offered[kCount][kThreads];
    for (uint32_t half = tiling.team / 2; half > 0; half /= 2) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (member >= half && member < 2 * half) {
          offered[i][threadIdx.x] = totals[i];
        }
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (member < half) {
          totals[i] = folder.combine(totals[i], offered[i][threadIdx.x + half * tiling.width]);
        }
      }
    }
  }

  __device__ void write(uint32_t line, uint32_t piece, const Partial& total) const {
    if (partials == nullptr) {
      folder.finish(line, total);
    } else {
      partials[line * tiling.pieces.value() + piece] = total;
    }
  }

  __device__ void operator()() const {
    const uint32_t tile_threads = tiling.width * tiling.team;
    const uint32_t member = threadIdx.x % tile_threads / tiling.width;
    const uint32_t tile = blockIdx.x * (kThreads / tile_threads) + threadIdx.x / tile_threads;
    uint32_t outer = tile;
    const uint32_t column =
        tiling.tiles_across.split(outer) * tiling.width + threadIdx.x % tiling.width;
    const uint32_t piece = tiling.pieces.split(outer);
    const bool is_inside = tile < tiling.tile_count && column < tiling.columns;
    Partial totals[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      totals[i] = folder.start();
    }
    if (is_inside) {
      const uint32_t first = piece * tiling.piece_rows;
      fold_share({outer, column, first + member, min(first + tiling.piece_rows, tiling.rows)},
                 totals);
    }
    fold_team(member, totals);
    if (!is_inside || member != 0) {
      return;
    }
    Partial whole = folder.start();
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (tiling.is_along) {
        whole = folder.combine(whole, totals[i]);
      } else {
        write((outer * tiling.columns + column) * kCount + i, piece, totals[i]);
      }
    }
    if (tiling.is_along) {
      write(outer, piece, whole);
    }
  }
};

/// A warp folds each run of `length` partials.
template <class Folder>
struct FoldPartials {
  static constexpr int kThreads = 4 * kWarpSize;
  using Partial = typename Folder::Partial;

  Folder folder;
  const Partial* partials;
  uint32_t count;
  uint32_t length;

  __device__ void operator()() const {
    __shared__ Partial offered[kThreads];
    const uint32_t index = blockIdx.x * (kThreads / kWarpSize) + threadIdx.x / kWarpSize;
    const uint32_t lane = threadIdx.x % kWarpSize;
    if (index >= count) {
      return;
    }
    Partial total = folder.start();
#pragma unroll 4
    for (uint32_t at = lane; at < length; at += kWarpSize) {
      total = folder.combine(total, partials[index * length + at]);
    }
    for (uint32_t half = kWarpSize / 2; half > 0; half /= 2) {
      if (lane >= half && lane < 2 * half) {
        offered[threadIdx.x] = total;
      }
      __syncwarp();
      if (lane < half) {
        total = folder.combine(total, offered[threadIdx.x + half]);
      }
    }
    if (lane == 0) {
      folder.finish(index, total);
    }
  }
};

/// Each total is that of `bundle` neighbouring lines, a number that divides `inner`.
template <class Folder>
void fold_lines(const Queue& queue, const Lines& lines, const Folder& folder,
                const Scratch& scratch, int64_t bundle = 1) {
  using Partial = typename Folder::Partial;
  const auto fold_with = [&]<class Reader>(Reader) {
    const FoldTiling tiling = tile_lines(queue, lines, Reader::kCount);
    const int64_t count = lines.outer * lines.inner / bundle;
    const int64_t parts = tiling.pieces.value() * bundle;
    auto* partials = static_cast<Partial*>(
        parts > 1 ? scratch(count * parts * static_cast<int64_t>(sizeof(Partial))) : nullptr);
    launch(queue, dim3(blocks_for(tiling.tile_count, kFoldThreads / tiling.width / tiling.team)),
           FoldTiles<Folder, Reader>{folder, lines, tiling, partials});
    if (parts > 1) {
      using Merge = FoldPartials<Folder>;
      launch(queue, dim3(blocks_for(count, Merge::kThreads / kWarpSize)),
             Merge{folder, partials, static_cast<uint32_t>(count), static_cast<uint32_t>(parts)});
    }
  };
  if constexpr (std::is_same_v<typename Folder::Wide, double>) {
    const int64_t run = lines.inner == 1 ? lines.length : lines.inner;
    if (lines.dtype != DType::kFloat64 && run % PackReader<float>::kCount == 0) {
      with_stored_float(lines.dtype, [&]<class T>(T) { fold_with(PackReader<T>{}); });
      return;
    }
  }
  fold_with(ElementReader<typename Folder::Wide>{});
}

/// The part of a Folder that sums exponentials, about the maximum so that none overflows.
struct SumOfExponentials {
  using Wide = double;
  struct Partial {
    /// NaN if any element is.
    double maximum;
    double sum;
  };

  __device__ Partial start() const { return {-kInfinity, 0}; }
  __device__ Wide pivot(uint32_t /*outer*/, uint32_t /*column*/) const { return 0; }
  __device__ Partial term(Wide value, uint32_t /*position*/, Wide /*pivot*/) const {
    return {value, 1};
  }
  __device__ Partial combine(Partial a, Partial b) const {
    const bool is_a_higher = a.maximum > b.maximum || isnan(a.maximum);
    const Partial high = is_a_higher ? a : b;
    const Partial low = is_a_higher ? b : a;
    const auto gap = static_cast<float>(low.maximum - high.maximum);
    return {high.maximum, high.sum + low.sum * (low.maximum == high.maximum ? 1 : expf(gap))};
  }
};

}  // namespace tiercel::cuda
