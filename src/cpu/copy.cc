// A copy is cut into blocks that fit the level 1 cache. A block is either runs that are contiguous
// in both arrays, or matrices to transpose.
#include "cpu/copy.h"

#include <algorithm>
#include <cstring>

namespace tiercel {
namespace {

constexpr int64_t kBlockElements = 4096;
constexpr int64_t kBlockSide = 64;
// From this many floats on, the C library's copy is worth its call.
constexpr int64_t kLongRun = 96;

using Quad = float __attribute__((vector_size(16)));
using TwoPairs = uint64_t __attribute__((vector_size(16)));
using Square = std::array<Quad, 4>;

template <int kCount>
inline Quad read(const float* source) {
  if constexpr (kCount == 4) {
    Quad all;
    std::memcpy(&all, source, sizeof(all));
    return all;
  } else {
    uint64_t pair = 0;
    std::memcpy(&pair, source, sizeof(pair));
    const auto two = reinterpret_cast<Quad>(TwoPairs{pair, 0});
    return kCount == 2 ? two : __builtin_shufflevector(two, Quad{source[2]}, 0, 1, 4, 5);
  }
}

template <int kCount>
inline void write(Quad value, float* target) {
  if constexpr (kCount == 4) {
    std::memcpy(target, &value, sizeof(value));
  } else {
    const uint64_t pair = reinterpret_cast<TwoPairs>(value)[0];
    std::memcpy(target, &pair, sizeof(pair));
    if constexpr (kCount == 3) {
      target[2] = value[2];
    }
  }
}

inline Quad zip_low(Quad a, Quad b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); }
inline Quad zip_high(Quad a, Quad b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); }

inline Square transposed(const Square& rows) {
  const Quad even_low = zip_low(rows[0], rows[2]);
  const Quad even_high = zip_high(rows[0], rows[2]);
  const Quad odd_low = zip_low(rows[1], rows[3]);
  const Quad odd_high = zip_high(rows[1], rows[3]);
  return {zip_low(even_low, odd_low), zip_high(even_low, odd_low), zip_low(even_high, odd_high),
          zip_high(even_high, odd_high)};
}

/// Reads kRows runs of kColumns floats, and writes kColumns runs of kRows.
template <int kRows, int kColumns>
[[gnu::always_inline]] inline void transpose_tile(const float* source, int64_t source_stride,
                                                  float* target, int64_t target_stride) {
  Square rows{};
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
    rows[i] = read<kColumns>(source + i * source_stride);
  }
  if (kRows == 2 && target_stride == 2) {
    write<4>(zip_low(rows[0], rows[1]), target);
    write<4>(zip_high(rows[0], rows[1]), target + 4);
    return;
  }
  const Square columns = transposed(rows);
#pragma GCC unroll 4
  for (int i = 0; i < kColumns; ++i) {
    if (kRows == 3 && target_stride == 3 && i + 1 < kColumns) {
      write<4>(columns[i], target + i * target_stride);  // The next run covers the fourth float.
    } else {
      write<kRows>(columns[i], target + i * target_stride);
    }
  }
}

/// The target is contiguous along `columns`. The source is so too, or else along `rows`.
struct Block {
  const float* source;
  float* target;
  CopyAxis layers;
  CopyAxis rows;
  CopyAxis columns;
};

/// Visits the starts of tiles that cover `size`. The last may overlap the one before it.
template <int kTile, class Visit>
[[gnu::always_inline]] inline void for_each_tile(int64_t size, Visit visit) {
  const int64_t last = size - kTile;
  for (int64_t start = 0; start < size; start += kTile) {
    visit(std::min(start, last));
  }
}

/// Runs that lie far apart may all fall into one set of the cache, so the inner loop is the one
/// that finishes their lines.
template <int kColumns, int kRows>
void transpose_block(const Block& block) {
  const int64_t source_stride = block.columns.source;
  const int64_t target_stride = block.rows.target;
  const int64_t rows = block.rows.size;
  const int64_t columns = block.columns.size;
  for (int64_t layer = 0; layer < block.layers.size; ++layer) {
    const float* source = block.source + layer * block.layers.source;
    float* target = block.target + layer * block.layers.target;
    const auto tile = [=](int64_t row, int64_t column) {
      transpose_tile<kColumns, kRows>(source + column * source_stride + row, source_stride,
                                      target + row * target_stride + column, target_stride);
    };
    if (source_stride > target_stride) {
      for_each_tile<kColumns>(columns, [=](int64_t column) {
        for_each_tile<kRows>(rows, [=](int64_t row) { tile(row, column); });
      });
    } else {
      for_each_tile<kRows>(rows, [=](int64_t row) {
        for_each_tile<kColumns>(columns, [=](int64_t column) { tile(row, column); });
      });
    }
  }
}

void copy_elements(const Block& block) {
  for (int64_t row = 0; row < block.rows.size; ++row) {
    for (int64_t column = 0; column < block.columns.size; ++column) {
      copy_rows(block.source + row + column * block.columns.source,
                block.target + row * block.rows.target + column, block.layers, 1);
    }
  }
}

void transpose(const Block& block) {
  const int64_t rows = block.rows.size;
  const int64_t columns = block.columns.size;
  if (std::min(rows, columns) < 2 || std::max(rows, columns) < 4) {
    copy_elements(block);
  } else if (columns < 4) {
    columns == 2 ? transpose_block<2, 4>(block) : transpose_block<3, 4>(block);
  } else if (rows < 4) {
    rows == 2 ? transpose_block<4, 2>(block) : transpose_block<4, 3>(block);
  } else {
    transpose_block<4, 4>(block);
  }
}

void copy_layers(const Block& block) {
  for (int64_t layer = 0; layer < block.layers.size; ++layer) {
    copy_rows(block.source + layer * block.layers.source,
              block.target + layer * block.layers.target, block.rows, block.columns.size);
  }
}

using CopyAxes = SmallVector<CopyAxis>;

/// Without axes of size 1, and merged where both arrays run on. At least three.
CopyAxes merged_axes(const StridedCopy& copy) {
  CopyAxes merged;
  for (size_t index = 0; index < copy.shape.size(); ++index) {
    CopyAxis axis{copy.shape[index], copy.source.strides[index], copy.target.strides[index]};
    if (axis.size == 1) {
      continue;
    }
    if (!merged.empty() && merged.back().source == axis.source * axis.size &&
        merged.back().target == axis.target * axis.size) {
      axis.size *= merged.back().size;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  CopyAxes axes(3 - std::min<size_t>(merged.size(), 3));
  axes.append(merged);
  return axes;
}

/// A block's length along each axis.
Sizes block_extents(const CopyAxes& axes, bool transposes) {
  const size_t rank = axes.size();
  const int64_t least_rows = transposes ? std::min(axes[rank - 2].size, kBlockSide) : 1;
  Sizes extents(rank, 1);
  extents[rank - 1] = std::min(axes[rank - 1].size, kBlockElements / least_rows);
  extents[rank - 2] = std::min(axes[rank - 2].size, kBlockElements / extents[rank - 1]);
  extents[rank - 3] = std::min(axes[rank - 3].size, kBlockElements / element_count(extents));
  return extents;
}

void copy_blocks(ThreadPool& pool, const StridedCopy& copy, const CopyAxes& axes) {
  const size_t rank = axes.size();
  const bool transposes = axes.back().source != 1;
  const Sizes extents = block_extents(axes, transposes);
  Sizes counts;
  for (size_t index = 0; index < rank; ++index) {
    counts.push_back(ceil_div(axes[index].size, extents[index]));
  }
  pool.run_ranges(element_count(counts), element_count(extents) / 2, [&](Range range, int) {
    CopyAxes own = axes;
    for (int64_t number = range.begin; number < range.end; ++number) {
      const auto* source = static_cast<const float*>(copy.source.data);
      auto* target = static_cast<float*>(copy.target.data);
      int64_t rest = number;
      for (size_t index = rank; index-- > 0;) {
        const int64_t start = rest % counts[index] * extents[index];
        rest /= counts[index];
        source += start * axes[index].source;
        target += start * axes[index].target;
        own[index].size = std::min(extents[index], axes[index].size - start);
      }
      const Block block{source, target, own[rank - 3], own[rank - 2], own[rank - 1]};
      transposes ? transpose(block) : copy_layers(block);
    }
  });
}

template <int kPiece>
void copy_in_pieces(const float* source, float* target, CopyAxis rows, int64_t length) {
  for (int64_t row = 0; row < rows.size; ++row) {
    const float* from = source + row * rows.source;
    float* to = target + row * rows.target;
    for (int64_t start = 0; start < length - kPiece; start += kPiece) {
      std::memcpy(to + start, from + start, kPiece * sizeof(float));
    }
    std::memcpy(to + length - kPiece, from + length - kPiece, kPiece * sizeof(float));
  }
}

}  // namespace

void copy_rows(const float* source, float* target, CopyAxis rows, int64_t length) {
  if (rows.source == length && rows.target == length) {
    length *= std::exchange(rows.size, 1);
  }
  if (length >= kLongRun) {
    for (int64_t row = 0; row < rows.size; ++row) {
      std::copy_n(source + row * rows.source, length, target + row * rows.target);
    }
  } else if (length >= 8) {
    copy_in_pieces<8>(source, target, rows, length);
  } else if (length >= 4) {
    copy_in_pieces<4>(source, target, rows, length);
  } else if (length >= 2) {
    copy_in_pieces<2>(source, target, rows, length);
  } else if (length == 1) {
    copy_in_pieces<1>(source, target, rows, 1);
  }
}

void copy_floats(ThreadPool& pool, const StridedCopy& copy) {
  if (element_count(copy.shape) == 0) {
    return;
  }
  CopyAxes axes = merged_axes(copy);
  auto* along_source =
      std::find_if(axes.begin(), axes.end(), [](const CopyAxis& axis) { return axis.source == 1; });
  if (axes.back().target != 1 || along_source == axes.end()) {
    copy_strided(pool, DType::kFloat32, copy.shape, copy.source, copy.target);
    return;
  }
  if (axes.back().source != 1) {
    std::rotate(along_source, along_source + 1, axes.end() - 1);
  }
  copy_blocks(pool, copy, axes);
}

}  // namespace tiercel
