// Products with panels of floats that come from memory rather than from a cache. Floats of 16 bits
// are widened in registers.
#include "microkernels/by_name.h"
#include "microkernels/panels.h"
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/float_panels.cc"
#include <hwy/foreach_target.h>

#include "microkernels/gemm_tile-inl.h"
#include "microkernels/load_wide-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

constexpr int64_t kLastVector = kPanelWidth - kLanes;
constexpr int64_t kLineBytes = kFloatsPerLine * sizeof(float);
constexpr int64_t kPageBytes = 4096;
constexpr int64_t kShortPanelBytes = 10 * kPageBytes;
/// The next panel is prefetched in this many parts side by side.
constexpr int kPrefetchedParts = 4;

/// A few lines of the next panel, and how far on the next ones are.
struct Lookahead {
  const std::byte* first;
  int64_t part_bytes;
  int64_t pace;
};

template <class Weight>
struct PanelCursor {
  const Weight* weights;
  Lookahead next = {};

  HWY_INLINE Vector read(int step, int v) const {
    return load_wide(weights + step * kPanelWidth + v * kLanes);
  }

  HWY_INLINE void move_on(int steps) { advance(weights, steps * kPanelWidth); }

  HWY_INLINE void prefetch() {
    TIERCEL_UNROLL
    for (int part = 0; part < kPrefetchedParts; ++part) {
      __builtin_prefetch(next.first + part * next.part_bytes, 0, 2);
    }
    advance(next.first, next.pace);
  }
};

template <class Weight>
HWY_INLINE const Weight* panel_at(const GemmBlock& block, int64_t column) {
  return reinterpret_cast<const Weight*>(block.weights) + column * block.segments * block.depth;
}

template <int kRows>
HWY_INLINE void finish(Sums<kRows, kVectors>& sums, const GemmBlock& block, int64_t row,
                       int64_t column) {
  const Epilogue& epilogue = block.epilogue;
  if (epilogue.addend != nullptr) {
    sums.add_rows(epilogue.addend + row * epilogue.addend_stride + column, epilogue.addend_stride,
                  kLastVector, Whole{});
  }
  Bounds(epilogue).apply(sums.values);
  sums.write(block.output + row * block.output_stride + column, block.output_stride, kLastVector,
             Whole{});
}

/// Cuts the panels into kStreams stretches, and goes along all of them at once.
template <class Weight, int kRows, int kStreams>
HWY_NOINLINE void multiply_streams(const GemmBlock& block) {
  const float* rows[kRows];
  std::copy_n(block.rows, kRows, rows);
  const int64_t length = (block.columns / kPanelWidth + kStreams - 1) / kStreams * kPanelWidth;
  for (int64_t first = 0; first < length; first += kPanelWidth) {
    Sums<kRows, kVectors> sums[kStreams];
    const Weight* panels[kStreams];
    TIERCEL_UNROLL
    for (int stream = 0; stream < kStreams; ++stream) {
      // One that has run out repeats the first, which costs no further reading.
      const int64_t own = first + stream * length;
      const int64_t column = own < block.columns ? own : first;
      sums[stream].start(block.epilogue, column, kLastVector);
      panels[stream] = panel_at<Weight>(block, column);
    }
    int64_t passed = 0;
    for (const int64_t offset : std::span(block.offsets, block.segments)) {
      for (int64_t at = offset, end = at + block.depth; at < end; advance(at, 1)) {
        TIERCEL_UNROLL
        for (int stream = 0; stream < kStreams; ++stream) {
          sums[stream].add_step(rows, at, PanelCursor<Weight>{panels[stream] + passed}, 0);
        }
        advance(passed, kPanelWidth);
      }
    }
    TIERCEL_UNROLL
    for (int stream = 0; stream < kStreams; ++stream) {
      if (first + stream * length < block.columns) {
        finish(sums[stream], block, 0, first + stream * length);
      }
    }
  }
}

template <class Weight, int kRows>
HWY_NOINLINE void multiply_tile(const GemmBlock& block, int64_t row, int64_t column,
                                const Lookahead& next) {
  const float* rows[kRows];
  TIERCEL_UNROLL
  for (int i = 0; i < kRows; ++i) {
    rows[i] = block.rows[row + i];
  }
  Sums<kRows, kVectors> sums;
  sums.start(block.epilogue, column, kLastVector);
  sums.add_product(block, rows, PanelCursor<Weight>{panel_at<Weight>(block, column), next});
  finish(sums, block, row, column);
}

/// Tiles of nearly equal height go over each panel, and between them fetch the next at an even
/// pace.
template <class Weight>
void multiply_tiles(const GemmBlock& block) {
  static constexpr std::array kByHeight{multiply_tile<Weight, 3>, multiply_tile<Weight, 4>,
                                        multiply_tile<Weight, 5>, multiply_tile<Weight, 6>};
  static_assert(kStreamedRows + kByHeight.size() == kGemmRows);
  constexpr int64_t kStepBytes = kPanelWidth * sizeof(Weight);
  const int64_t tiles = (block.row_count + kGemmRows - 1) / kGemmRows;
  const int64_t lower = block.row_count / tiles;
  const int64_t taller_tiles = block.row_count % tiles;
  const int64_t panel_bytes = block.segments * block.depth * kStepBytes;
  // A short panel's prefetches would wait for their addresses to be translated, above all in a
  // virtual machine. So the pages of the one after next are touched.
  const int64_t pages_per_tile =
      panel_bytes <= kShortPanelBytes ? (panel_bytes - 1) / kPageBytes / tiles + 1 : 0;
  for (int64_t column = 0; column < block.columns; column += kPanelWidth) {
    const Weight* panel = panel_at<Weight>(block, column + kPanelWidth);
    // What follows the last panel may have no pages. Each prefetch there is a walk through the page
    // tables, so no line is asked for twice.
    const bool is_last = column + kPanelWidth >= block.columns;
    const int64_t fetching_tiles = is_last ? (kStepBytes + kLineBytes - 1) / kLineBytes : tiles;
    const int64_t pace = HWY_MIN((kStepBytes + fetching_tiles - 1) / fetching_tiles, kLineBytes);
    Lookahead next{reinterpret_cast<const std::byte*>(panel), panel_bytes / kPrefetchedParts, pace};
    const std::byte* page = next.first + panel_bytes;
    const std::byte* const pages_end = page + panel_bytes;
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      const int64_t height = lower + (tile < taller_tiles ? 1 : 0);
      for (int64_t i = 0; i < pages_per_tile && page < pages_end; ++i, page += kPageBytes) {
        __builtin_prefetch(page, 0, 2);
      }
      if (tile == fetching_tiles) {
        next = {reinterpret_cast<const std::byte*>(&block), 0, 0};
      }
      kByHeight[height - kStreamedRows - 1](block, row, column, next);
      row += height;
      next.first += block.segments * (block.depth / 4) * next.pace;
    }
  }
}

template <class Weight>
void multiply(const GemmBlock& block) {
  if (block.row_count == 1) {
    multiply_streams<Weight, 1, 4>(block);
  } else if (block.row_count == kStreamedRows) {
    multiply_streams<Weight, kStreamedRows, 3>(block);
  } else {
    multiply_tiles<Weight>(block);
  }
}

}  // namespace

const FloatPanelKernels& float_panel_table() {
  static constexpr FloatPanelKernels kTable{multiply<float>, multiply<hwy::float16_t>,
                                            multiply<hwy::bfloat16_t>};
  return kTable;
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
const FloatPanelKernels& float_panel_kernels(const Microkernels& kernels) {
  return TIERCEL_FOR_TARGET_OF(kernels, float_panel_table)();
}
}  // namespace tiercel
#endif
