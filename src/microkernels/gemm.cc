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

template <int kRows, int kWide>
struct Sums {
  Vector values[kRows][kWide];

  HWY_INLINE void add_step(const float* const (&rows)[kRows], int64_t at, const float* weights) {
    Vector weight[kWide];
    TIERCEL_UNROLL
    for (int v = 0; v < kWide; ++v) {
      weight[v] = load(weights + v * kLanes);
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

  HWY_INLINE void add_product(const GemmTile& tile, const float* weights, const float* upcoming) {
    const float* rows[kRows];
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      rows[row] = tile.rows[row];
    }
    constexpr int64_t kStep = kWide * kLanes;
    const int64_t* const last_offset = tile.offsets + tile.segments;
    for (const int64_t* offset = tile.offsets; offset != last_offset; advance(offset, 1)) {
      int64_t at = *offset;
      const int64_t end = at + tile.depth;
      for (; at + 4 <= end; advance(at, 4)) {
        __builtin_prefetch(upcoming, 0, 2);
        advance(upcoming, kFloatsPerLine);
        TIERCEL_UNROLL
        for (int step = 0; step < 4; ++step) {
          add_step(rows, at + step, weights + step * kStep);
        }
        advance(weights, 4 * kStep);
      }
      for (; at < end; advance(at, 1)) {
        add_step(rows, at, weights);
        advance(weights, kStep);
      }
    }
  }

  /// `last` accesses the last vector of each row.
  template <class Access>
  HWY_INLINE void write(const GemmTile& tile, int64_t column, Access last) {
    if (tile.epilogue.addend != nullptr) {
      const float* addend = tile.epilogue.addend + column;
      TIERCEL_UNROLL
      for (int row = 0; row < kRows; ++row) {
        TIERCEL_UNROLL
        for (int v = 0; v < kWide; ++v) {
          const float* from = addend + v * kLanes;
          values[row][v] = hn::Add(values[row][v], v + 1 < kWide ? load(from) : last.read(from));
        }
        addend += tile.epilogue.addend_stride;
      }
    }
    const Vector low = splat(tile.epilogue.low);
    const Vector high = splat(tile.epilogue.high);
    const int64_t stride = tile.output_stride;
    float* output = tile.output + column;
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      TIERCEL_UNROLL
      for (int v = 0; v + 1 < kWide; ++v) {
        store(clamp(values[row][v], low, high), output + v * kLanes);
      }
      last.write(clamp(values[row][kWide - 1], low, high), output + (kWide - 1) * kLanes);
      output += stride;
    }
  }
};

/// With little depth, a tile is done sooner than its stores can fetch their cache lines. So it
/// fetches those of the tile after next.
template <int kRows, int kWide>
HWY_INLINE void prefetch_output(const GemmTile& tile, int64_t column) {
  const float* output = tile.output + 2 * kRows * tile.output_stride + column;
  TIERCEL_UNROLL
  for (int row = 0; row < kRows; ++row) {
    TIERCEL_UNROLL
    for (int64_t at = 0; at < kWide * kLanes; at += kFloatsPerLine) {
      __builtin_prefetch(output + at, 1, 2);
    }
    advance(output, tile.output_stride);
  }
}

template <int kRows, int kWide, class Access>
HWY_INLINE void multiply_panel(const GemmTile& tile, int64_t column, Access last) {
  Sums<kRows, kWide> sums;
  TIERCEL_UNROLL
  for (int v = 0; v < kWide; ++v) {
    const Vector bias = load_bias(tile.epilogue, column + v * kLanes);
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      sums.values[row][v] = bias;
    }
  }
  prefetch_output<kRows, kWide>(tile, column);
  const int64_t offset = column * tile.panel_rows;
  sums.add_product(tile, tile.weights + offset, tile.upcoming + offset);
  sums.write(tile, column, last);
}

/// The last panel, with as few vectors as hold its columns.
template <int kRows, int kWide>
HWY_NOINLINE void multiply_rest(const GemmTile& tile, int64_t column) {
  const int64_t in_last_vector = tile.columns - column - (kWide - 1) * kLanes;
  if (in_last_vector == kLanes) {
    multiply_panel<kRows, kWide>(tile, column, Whole{});
  } else if (in_last_vector > 0) {
    multiply_panel<kRows, kWide>(tile, column, Part{in_last_vector});
  } else if constexpr (kWide > 1) {
    multiply_rest<kRows, kWide - 1>(tile, column);
  }
}

template <int kRows>
void multiply(const GemmTile& tile) {
  int64_t column = 0;
  for (; column + kPanelWidth <= tile.columns; column += kPanelWidth) {
    multiply_panel<kRows, kVectors>(tile, column, Whole{});
  }
  if (column < tile.columns) {
    multiply_rest<kRows, kVectors>(tile, column);
  }
}

}  // namespace

void install_gemm(Microkernels& table) {
  table.lanes = kLanes;
  table.panel_width = kPanelWidth;
  table.gemm = {multiply<1>, multiply<2>, multiply<3>, multiply<4>, multiply<5>, multiply<6>};
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_gemm)
}
#endif
