// A block of the left matrix stays in the level 2 cache while groups of panels, each sized for the
// level 1 cache, go over it. Neither the left matrix nor the output is copied.
#include "cpu/gemm.h"

#include <algorithm>

#include "base/processor.h"

namespace tiercel {
namespace {

constexpr int64_t kMaxBlockRows = 64 * kGemmRows;
// Every block reads all the weights, so even very long rows come in blocks of this many.
constexpr int64_t kMinBlockRows = 9 * kGemmRows;
constexpr int64_t kMinTaskRows = 4 * kGemmRows;
constexpr int64_t kTasksPerThread = 8;
// Multiply-adds that make a task worth handing to another thread.
constexpr int64_t kMinTaskWork = 1 << 17;

int64_t total_depth(const Gemm& gemm) { return gemm.depth * std::ssize(gemm.offsets); }

int64_t row_bytes(const Gemm& gemm) {
  return std::max<int64_t>(total_depth(gemm), 1) * sizeof(float);
}

int64_t block_rows(const Gemm& gemm) {
  const int64_t fitting = cache_sizes().level2 * 3 / 8 / row_bytes(gemm);
  return std::clamp(fitting / kGemmRows * kGemmRows, kMinBlockRows, kMaxBlockRows);
}

void find_rows(const GemmRows& rows, Range range, const float** pointers) {
  int64_t x = range.begin % rows.width;
  int64_t line = range.begin / rows.width;
  for (int64_t left = range.size(); left > 0; x = 0, ++line) {
    const float* start =
        rows.data + line / rows.height * rows.image_step + line % rows.height * rows.y_step;
    const int64_t count = std::min(rows.width - x, left);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      pointers[i] = start + (x + i) * rows.x_step;
    }
    pointers += count;
    left -= count;
  }
}

/// `rows` are at most kMaxBlockRows, and `columns` start at a panel.
void multiply_block(const Microkernels& kernels, const Gemm& gemm, Range rows, Range columns) {
  std::array<const float*, kMaxBlockRows> pointers;
  find_rows(gemm.rows, rows, pointers.data());
  const int64_t depth = total_depth(gemm);
  const int64_t group =
      std::max<int64_t>(cache_sizes().level1 / row_bytes(gemm) / kernels.panel_width, 1) *
      kernels.panel_width;
  for (int64_t column = columns.begin; column < columns.end;) {
    // The microkernel takes a last vector along with the panel before it.
    const int64_t left = columns.end - column;
    const int64_t count = left <= group + kernels.lanes ? left : group;
    (gemm.is_narrow ? kernels.narrow_gemm
                    : kernels.gemm)({.rows = pointers.data(),
                                     .row_count = rows.size(),
                                     .offsets = gemm.offsets.data(),
                                     .segments = std::ssize(gemm.offsets),
                                     .depth = gemm.depth,
                                     .weights = gemm.weights + column * depth,
                                     .columns = count,
                                     .output = gemm.output.at(rows.begin, column),
                                     .output_stride = gemm.output.stride,
                                     .epilogue = gemm.output.epilogue(rows.begin, column)});
    column += count;
  }
  gemm.output.finish(kernels, rows, columns);
}

/// A product cut into a grid of blocks, along whole tiles and panels.
struct Grid {
  int64_t row_parts;
  int64_t column_parts;

  void run(const Microkernels& kernels, const Gemm& gemm, int64_t index) const {
    const Range tiles =
        split_evenly(ceil_div(gemm.rows.count, kGemmRows), row_parts, index % row_parts);
    const Range panels =
        split_evenly(ceil_div(gemm.columns, kernels.panel_width), column_parts, index / row_parts);
    multiply_block(kernels, gemm,
                   {tiles.begin * kGemmRows, std::min(tiles.end * kGemmRows, gemm.rows.count)},
                   {panels.begin * kernels.panel_width,
                    std::min(panels.end * kernels.panel_width, gemm.columns)});
  }
};

/// Threads share out the larger of the two matrices, and each reads all of the smaller.
Grid choose_grid(const Microkernels& kernels, const Gemm& gemm, int64_t wanted_tasks) {
  const int64_t panels = ceil_div(gemm.columns, kernels.panel_width);
  Grid grid{ceil_div(gemm.rows.count, block_rows(gemm)), 1};
  if (wanted_tasks > 1 && gemm.rows.count >= gemm.columns) {
    const int64_t most = std::max<int64_t>(gemm.rows.count / kMinTaskRows, 1);
    grid.row_parts = std::max(grid.row_parts, std::min(wanted_tasks, most));
    grid.column_parts = std::clamp<int64_t>(wanted_tasks / grid.row_parts / 2, 1, panels);
  } else if (wanted_tasks > 1) {
    grid.column_parts = std::min(panels, round_up(ceil_div(wanted_tasks, grid.row_parts), 2));
  }
  return grid;
}

}  // namespace

void multiply(const Microkernels& kernels, const Gemm& gemm) {
  const Grid grid = choose_grid(kernels, gemm, 1);
  for (int64_t index = 0; index < grid.row_parts; ++index) {
    grid.run(kernels, gemm, index);
  }
}

void multiply_all(const Microkernels& kernels, ThreadPool& pool, int64_t count,
                  FunctionRef<Gemm(int64_t)> product) {
  const Gemm first = product(0);
  if (first.rows.count == 0) {
    return;
  }
  const int64_t work =
      std::max<int64_t>(first.rows.count, kGemmRows) * first.columns * total_depth(first);
  const int64_t wanted = pool.size() == 1 ? 1
                                          : std::min(ceil_div(pool.size() * kTasksPerThread, count),
                                                     work / kMinTaskWork);
  const Grid grid = choose_grid(kernels, first, wanted);
  const int64_t blocks = grid.row_parts * grid.column_parts;
  ThreadPool& workers = work < kMinTaskWork / count ? ThreadPool::serial() : pool;
  // The groups of a convolution share rows, and even cache lines, so a thread takes a block of all.
  workers.run(count * blocks,
              [&](int64_t task, int) { grid.run(kernels, product(task % count), task / count); });
}

}  // namespace tiercel
