// The matrix product's microkernel: a tile of sums held in registers while the depth goes by.
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/gemm.cc"
#include <hwy/foreach_target.h>

#include "microkernels/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

// A last panel of one vector has too few sums to keep the multipliers busy. Where a panel has two,
// it joins the one before, in tiles of fewer rows.
constexpr bool kJoinsLastVector = kVectors == 2;
constexpr int kJoinedRows = 4;

/// Tiles of one height, one below the other, each across the same panels.
struct Strip {
  int64_t first_row;
  int64_t tiles;
  int64_t first_column;
  int64_t panels;
  /// Of the last vector of each panel.
  int64_t last_lanes;
};

/// Where the weights of one step of depth lie. The last vector has a pointer of its own: it may be
/// beyond the panel, and if it is not full it is moved back until it ends with the last column.
/// Then it is read and written whole, and the vector before it overwrites its first lanes.
template <int kWide>
struct WeightCursor {
  static constexpr int64_t kStep = HWY_MIN(kWide, kVectors) * kLanes;
  static constexpr int64_t kLastStep = kWide > kVectors ? kLanes : kStep;

  const float* first;
  const float* last;
  /// Prefetched, a cache line for each four steps.
  const float* upcoming;

  HWY_INLINE Vector read(int step, int v) const {
    return load(v + 1 < kWide ? first + step * kStep + v * kLanes : last + step * kLastStep);
  }

  HWY_INLINE void move_on(int steps) {
    if constexpr (kWide > 1) {
      advance(first, steps * kStep);
    }
    advance(last, steps * kLastStep);
  }

  HWY_INLINE void prefetch() {
    __builtin_prefetch(upcoming, 0, 2);
    advance(upcoming, kFloatsPerLine);
  }
};

template <int kRows, int kWide, class Access>
HWY_NOINLINE void multiply_strip(const GemmBlock& given, const Strip strip, Access access) {
  const GemmBlock block = given;
  const Epilogue& epilogue = block.epilogue;
  const Bounds bounds(given.epilogue);
  const int64_t depth = block.segments * block.depth;
  const int64_t last = kWide > 1 ? (kWide - 2) * kLanes + strip.last_lanes : 0;
  const int64_t last_weights = last + (kWide > kVectors ? (depth - 1) * kPanelWidth : 0);
  const int64_t end_column = strip.first_column + strip.panels * kPanelWidth;
  const int64_t end_row = strip.first_row + strip.tiles * kRows;
  // The first few tiles fetch the next weights between them, each four floats for a step.
  int64_t share = 4 * (strip.first_row / kRows);
  for (int64_t row = strip.first_row; row < end_row; row += kRows, share += 4) {
    const float* rows[kRows];
    TIERCEL_UNROLL
    for (int i = 0; i < kRows; ++i) {
      rows[i] = block.rows[row + i];
    }
    const int64_t ahead = share < kPanelWidth ? (block.columns + share) * depth : 0;
    int64_t column = strip.first_column;
    do {
      const float* weights = block.weights + column * depth;
      Sums<kRows, kWide> sums;
      sums.start(epilogue, column, last);
      sums.add_product(block, rows,
                       WeightCursor<kWide>{weights, weights + last_weights, weights + ahead});
      if (epilogue.addend != nullptr) {
        sums.add_rows(epilogue.addend + row * epilogue.addend_stride + column,
                      epilogue.addend_stride, last, access);
      }
      bounds.apply(sums.values);
      sums.write(block.output + row * block.output_stride + column, block.output_stride, last,
                 access);
      advance(column, kPanelWidth);
    } while (column < end_column);
  }
}

/// Finds the instance for tiles of `height` rows, which is at most kRows.
template <int kRows, int kWide>
void multiply_tiles(const GemmBlock& block, const Strip& strip, int64_t height) {
  if constexpr (kRows > 1) {
    if (height < kRows) {
      multiply_tiles<kRows - 1, kWide>(block, strip, height);
      return;
    }
  }
  if constexpr (kWide == 1) {
    if (strip.last_lanes < kLanes) {
      multiply_strip<kRows, kWide>(block, strip, Part{strip.last_lanes});
      return;
    }
  }
  multiply_strip<kRows, kWide>(block, strip, Whole{});
}

/// Covers all rows with tiles of nearly equal height: one of a row or two would wait on its sums.
template <int kRows, int kWide>
void multiply_rows(const GemmBlock& block, Strip strip) {
  const int64_t tiles = (block.row_count + kRows - 1) / kRows;
  const int64_t missing = tiles * kRows - block.row_count;
  const int64_t height = missing < tiles ? kRows - 1 : block.row_count / tiles;
  strip.tiles = block.row_count - tiles * height;
  if (strip.tiles > 0) {
    multiply_tiles<kRows, kWide>(block, strip, height + 1);
  }
  strip.first_row = strip.tiles * (height + 1);
  strip.tiles = tiles - strip.tiles;
  if (strip.tiles > 0) {
    multiply_tiles<kRows, kWide>(block, strip, height);
  }
}

/// The last columns, with as few vectors as hold them.
template <int kWide>
void multiply_rest(const GemmBlock& block, int64_t column) {
  const int64_t in_last_vector = block.columns - column - (kWide - 1) * kLanes;
  if (in_last_vector > 0) {
    constexpr int kRows = kWide > kVectors ? kJoinedRows : kGemmRows;
    multiply_rows<kRows, kWide>(block, {0, 0, column, 1, in_last_vector});
  } else if constexpr (kWide > 1) {
    multiply_rest<kWide - 1>(block, column);
  }
}

void multiply(const GemmBlock& block) {
  const int64_t rest = block.columns % kPanelWidth;
  int64_t panels = block.columns / kPanelWidth;
  panels -= kJoinsLastVector && panels > 0 && rest > 0 && rest <= kLanes ? 1 : 0;
  if (panels > 1 && block.row_count <= kStreamedRows) {
    GemmBlock whole = block;
    whole.columns = panels * kPanelWidth;
    float_panel_table().float32(whole);
  } else if (panels > 0) {
    multiply_rows<kGemmRows, kVectors>(block, {0, 0, 0, panels, kLanes});
  }
  multiply_rest<kVectors + (kJoinsLastVector ? 1 : 0)>(block, panels * kPanelWidth);
}

}  // namespace

void install_gemm(Microkernels& table) {
  table.lanes = kLanes;
  table.panel_width = kPanelWidth;
  table.gemm = multiply;
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_gemm)
}
#endif
