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

/// The block that starts at these elements and has the last three of `axes`.
void copy_block(const float* source, float* target, const CopyAxes& axes) {
  const CopyAxis* last = axes.end() - 3;
  const Block block{source, target, last[0], last[1], last[2]};
  block.columns.source != 1 ? transpose(block) : copy_layers(block);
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

FloatCopy::FloatCopy(const StridedCopy& copy)
    : source_(static_cast<const float*>(copy.source.data)),
      target_(static_cast<float*>(copy.target.data)),
      axes_(merged_axes(copy)) {
  if (element_count(copy.shape) == 0) {
    return;
  }
  auto* along_source = std::ranges::find(axes_, 1, &CopyAxis::source);
  has_runs_ = axes_.back().target == 1 && along_source != axes_.end();
  if (has_runs_ && axes_.back().source != 1) {
    std::rotate(along_source, along_source + 1, axes_.end() - 1);
  }
  extents_ = block_extents(axes_, axes_.back().source != 1);
  for (size_t index = 0; index < axes_.size(); ++index) {
    counts_.push_back(ceil_div(axes_[index].size, extents_[index]));
  }
  blocks_ = element_count(counts_);
}

void FloatCopy::run(ThreadPool& pool) const {
  if (blocks_ == 1 && has_runs_) {
    copy_block(source_, target_, axes_);
  } else if (blocks_ > 0 && has_runs_) {
    pool.run_ranges(blocks_, element_count(extents_) / 2,
                    [&](Range blocks, int) { run_blocks(blocks); });
  } else if (blocks_ > 0) {
    run_unblocked(pool);
  }
}

void FloatCopy::run_blocks(Range blocks) const {
  CopyAxes own = axes_;
  for (int64_t number = blocks.begin; number < blocks.end; ++number) {
    const float* source = source_;
    float* target = target_;
    int64_t rest = number;
    for (size_t index = axes_.size(); index-- > 0;) {
      const int64_t start = rest % counts_[index] * extents_[index];
      rest /= counts_[index];
      source += start * axes_[index].source;
      target += start * axes_[index].target;
      own[index].size = std::min(extents_[index], axes_[index].size - start);
    }
    copy_block(source, target, own);
  }
}

void FloatCopy::run_unblocked(ThreadPool& pool) const {
  const CopyAxis* last = axes_.end() - 3;
  if (blocks_ == 1 && last[0].size == 1 && last[1].size == 1) {
    copy_in_pieces<1>(source_, target_, last[2], 1);
    return;
  }
  Sizes shape;
  Strided source{const_cast<float*>(source_)};
  Strided target{target_};
  for (const CopyAxis& axis : axes_) {
    shape.push_back(axis.size);
    source.strides.push_back(axis.source);
    target.strides.push_back(axis.target);
  }
  copy_strided(pool, DType::kFloat32, shape, source, target);
}

}  // namespace tiercel
