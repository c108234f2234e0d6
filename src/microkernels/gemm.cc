// The matrix product's microkernel: a tile of sums held in registers while the depth goes by.
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/gemm.cc"
#include <hwy/foreach_target.h>

#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

// 12 sums where there are 16 vector registers, and 24 where there are 32. The generic target takes
// the wide shape, so that every machine tests both.
constexpr int kVectors = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4 ? 2 : 4;
constexpr int64_t kPanelWidth = kVectors * kLanes;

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

template <int kRows, int kWide>
struct Sums {
  static constexpr int kInPanel = HWY_MIN(kWide, kVectors);
  static constexpr int64_t kStep = kInPanel * kLanes;

  Vector values[kRows][kWide];

  HWY_INLINE void start(const Epilogue& epilogue, int64_t column) {
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      const Vector bias = load_bias(epilogue, column + v * kLanes);
      TIERCEL_UNROLL
      for (int row = 0; row < kRows; ++row) {
        values[row][v] = bias;
      }
    }
  }

  /// `joined` is where the vector beyond the panel lies, if there is one.
  HWY_INLINE void add_step(const float* const (&rows)[kRows], int64_t at, const float* weights,
                           const float* joined) {
    Vector weight[kWide];
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      weight[v] = load(v < kInPanel ? weights + v * kLanes : joined);
    }
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector input = splat(rows[row][at]);
      TIERCEL_UNROLL
      for (int v = 0; v < kWide; ++v) {
        values[row][v] = hn::MulAdd(input, weight[v], values[row][v]);
      }
    }
  }

  /// Prefetches a cache line from `upcoming` on for each four steps of depth.
  HWY_INLINE void add_product(const GemmBlock& block, const float* const (&rows)[kRows],
                              const float* weights, const float* upcoming) {
    const float* joined = weights + block.segments * block.depth * kStep;
    const auto move_on = [&](int64_t steps) HWY_ATTR {
      advance(weights, steps * kStep);
      if constexpr (kWide > kInPanel) {
        advance(joined, steps * kLanes);
      }
    };
    const int64_t* offset = block.offsets;
    const int64_t* const last_offset = offset + block.segments;
    do {
      int64_t at = *offset;
      const int64_t end = at + block.depth;
      for (const int64_t last_four = end - 4; at <= last_four; advance(at, 4)) {
        __builtin_prefetch(upcoming, 0, 2);
        advance(upcoming, kFloatsPerLine);
        TIERCEL_UNROLL
        for (int step = 0; step < 4; ++step) {
          add_step(rows, at + step, weights + step * kStep, joined + step * kLanes);
        }
        move_on(4);
      }
      for (; at < end; advance(at, 1)) {
        add_step(rows, at, weights, joined);
        move_on(1);
      }
      advance(offset, 1);
    } while (offset != last_offset);
  }

  template <class Function>
  HWY_INLINE void for_each(const Function& change) {
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      TIERCEL_UNROLL
      for (int v = 0; v < kWide; ++v) {
        values[row][v] = change(values[row][v]);
      }
    }
  }

  /// `last` accesses the last vector of each row.
  template <class Access>
  HWY_INLINE void add_rows(const float* addend, int64_t stride, Access last) {
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      TIERCEL_UNROLL
      for (int v = 0; v < kWide; ++v) {
        const float* from = addend + v * kLanes;
        values[row][v] = hn::Add(values[row][v], v + 1 < kWide ? load(from) : last.read(from));
      }
      advance(addend, stride);
    }
  }

  template <class Access>
  HWY_INLINE void write(float* output, int64_t stride, Access last) const {
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      TIERCEL_UNROLL
      for (int v = 0; v + 1 < kWide; ++v) {
        store(values[row][v], output + v * kLanes);
      }
      last.write(values[row][kWide - 1], output + (kWide - 1) * kLanes);
      advance(output, stride);
    }
  }
};

/// With little depth, a tile is done sooner than its stores can fetch their cache lines. So it
/// fetches those of the tile after next.
template <int kRows, int kWide>
HWY_INLINE void prefetch_tile(const float* output, int64_t stride) {
  output += 2 * kRows * stride;
  TIERCEL_UNROLL
  for (int row = 0; row < kRows; ++row) {
    TIERCEL_UNROLL
    for (int64_t at = 0; at < kWide * kLanes; at += kFloatsPerLine) {
      __builtin_prefetch(output + at, 1, 3);
    }
    advance(output, stride);
  }
}

template <int kRows, int kWide, class Access>
HWY_INLINE void multiply_strip(const GemmBlock& block, const Strip& strip, Access last) {
  const Epilogue epilogue = block.epilogue;
  // A bound takes the multipliers' turns, so one that cannot bite is left out.
  const bool has_low = epilogue.low != -kInfinity;
  const bool has_high = epilogue.high != kInfinity;
  const int64_t depth = block.segments * block.depth;
  const int64_t end_column = strip.first_column + strip.panels * kPanelWidth;
  for (int64_t tile = 0, row = strip.first_row; tile < strip.tiles; ++tile, row += kRows) {
    const float* rows[kRows];
    TIERCEL_UNROLL
    for (int i = 0; i < kRows; ++i) {
      rows[i] = block.rows[row + i];
    }
    // The first few tiles fetch the next weights between them, each four floats for a step.
    const int64_t share = 4 * (row / kRows);
    const int64_t ahead = share < kPanelWidth ? (block.columns + share) * depth : 0;
    for (int64_t column = strip.first_column; column < end_column; column += kPanelWidth) {
      float* output = block.output + row * block.output_stride + column;
      const float* weights = block.weights + column * depth;
      Sums<kRows, kWide> sums;
      sums.start(epilogue, column);
      prefetch_tile<kRows, kWide>(output, block.output_stride);
      sums.add_product(block, rows, weights, weights + ahead);
      if (epilogue.addend != nullptr) {
        sums.add_rows(epilogue.addend + row * epilogue.addend_stride + column,
                      epilogue.addend_stride, last);
      }
      if (has_low) {
        sums.for_each([&](Vector x) HWY_ATTR { return max_or_second(splat(epilogue.low), x); });
      }
      if (has_high) {
        sums.for_each([&](Vector x) HWY_ATTR { return min_or_second(splat(epilogue.high), x); });
      }
      sums.write(output, block.output_stride, last);
    }
  }
}

/// Finds the instance for tiles of `height` rows, which is at most kRows.
template <int kRows, int kWide>
HWY_NOINLINE void multiply_tiles(const GemmBlock& given, const Strip strip, int64_t height) {
  if constexpr (kRows > 1) {
    if (height < kRows) {
      multiply_tiles<kRows - 1, kWide>(given, strip, height);
      return;
    }
  }
  const GemmBlock block = given;
  if (strip.last_lanes == kLanes) {
    multiply_strip<kRows, kWide>(block, strip, Whole{});
  } else {
    multiply_strip<kRows, kWide>(block, strip, Part{strip.last_lanes});
  }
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
  if (panels > 0) {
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
