#include "ops/loop_nest.h"

#include <algorithm>
#include <cstring>

#include "tensor/dtype.h"

namespace tiercel {
namespace {

constexpr int64_t kBlockElements = 4096;
// A transposing block this wide and kBlockElements large reads and writes whole cache lines.
constexpr int64_t kTransposeColumns = 32;

template <class Word>
void copy_block(const LoopNest& nest, const LoopNest::Block& block, const Word* source,
                Word* target) {
  LoopNest::PerArray outer = nest.row_strides();
  LoopNest::PerArray inner = nest.column_strides();
  int64_t outer_count = block.rows;
  int64_t inner_count = block.columns;
  if (inner[0] == 1 && inner[1] == 1 && inner_count >= 8) {
    for (int64_t row = 0; row < outer_count; ++row) {
      std::memcpy(target + row * outer[1], source + row * outer[0], inner_count * sizeof(Word));
    }
    return;
  }
  if (inner_count < 8 && outer_count > inner_count) {
    std::swap(outer, inner);
    std::swap(outer_count, inner_count);
  }
  for (int64_t i = 0; i < outer_count; ++i) {
    const Word* from = source + i * outer[0];
    Word* to = target + i * outer[1];
#pragma GCC unroll 4
    for (int64_t j = 0; j < inner_count; ++j) {
      to[j * inner[1]] = from[j * inner[0]];
    }
  }
}

}  // namespace

LoopNest::LoopNest(const Sizes& shape, std::span<const Sizes> strides) {
  SmallVector<Axis> merged;
  for (size_t index = 0; index < shape.size(); ++index) {
    if (shape[index] == 1) {
      continue;
    }
    Axis axis{shape[index]};
    bool runs_on = !merged.empty();
    for (size_t array = 0; array < strides.size(); ++array) {
      axis.strides[array] = strides[array][index];
      runs_on = runs_on && merged.back().strides[array] == axis.strides[array] * axis.size;
    }
    if (runs_on) {
      axis.size *= merged.back().size;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  axes_.resize(2 - std::min<size_t>(merged.size(), 2));
  axes_.append(merged);
}

bool LoopNest::take_rows_along(size_t array) {
  if (column_strides()[array] == 1) {
    return false;
  }
  for (size_t index = 0; index + 1 < axes_.size(); ++index) {
    if (axes_[index].strides[array] == 1) {
      std::swap(axes_[index], axes_[axes_.size() - 2]);
      return true;
    }
  }
  return false;
}

void LoopNest::run(ThreadPool& pool, int64_t max_columns,
                   FunctionRef<void(const Block&)> visit) const {
  const size_t rank = axes_.size();
  Sizes extents(rank, 1);
  extents[rank - 1] = std::clamp<int64_t>(axes_[rank - 1].size, 1, max_columns);
  extents[rank - 2] =
      std::clamp<int64_t>(axes_[rank - 2].size, 1, ceil_div(kBlockElements, extents[rank - 1]));
  Sizes counts;
  for (size_t index = 0; index < rank; ++index) {
    counts.push_back(ceil_div(axes_[index].size, extents[index]));
  }
  pool.run_ranges(element_count(counts), element_count(extents), [&](Range range, int) {
    Sizes starts(rank);
    for (int64_t number = range.begin; number < range.end; ++number) {
      Block block{};
      int64_t rest = number;
      for (size_t index = rank; index-- > 0;) {
        starts[index] = rest % counts[index] * extents[index];
        rest /= counts[index];
        for (size_t array = 0; array < kMaxArrays; ++array) {
          block.offsets[array] += starts[index] * axes_[index].strides[array];
        }
      }
      block.rows = std::min(extents[rank - 2], axes_[rank - 2].size - starts[rank - 2]);
      block.columns = std::min(extents[rank - 1], axes_[rank - 1].size - starts[rank - 1]);
      visit(block);
    }
  });
}

void copy_strided(ThreadPool& pool, DType dtype, const Sizes& shape, const Strided& source,
                  const Strided& target) {
  const std::array strides{source.strides, target.strides};
  LoopNest nest(shape, strides);
  const int64_t columns = nest.take_rows_along(0) ? kTransposeColumns : kBlockElements;
  with_word_type(element_size(dtype), [&]<class Word>(Word) {
    nest.run(pool, columns, [&](const LoopNest::Block& block) {
      copy_block(nest, block, static_cast<const Word*>(source.data) + block.offsets[0],
                 static_cast<Word*>(target.data) + block.offsets[1]);
    });
  });
}

}  // namespace tiercel
