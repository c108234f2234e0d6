// A block of the left matrix stays in the level 2 cache while groups of panels, each sized for the
// level 1 cache, go over it. Neither the left matrix nor the output is copied.
#include "cpu/gemm.h"

#include <algorithm>

#include "base/processor.h"
#include "microkernels/panels.h"

namespace tiercel {
namespace {

constexpr int64_t kMaxBlockRows = 64 * kGemmRows;
// Every block reads all the weights, so even very long rows come in blocks of this many.
constexpr int64_t kMinBlockRows = 9 * kGemmRows;
constexpr int64_t kMinTaskRows = 4 * kGemmRows;
constexpr int64_t kTasksPerThread = 8;
// Multiply-adds that make a task worth handing to another thread.
constexpr int64_t kMinTaskWork = 1 << 17;
// Shorter panels are over before a prefetch at an even pace has arrived.
constexpr int64_t kLeastPacedDepth = 64;

using Multiply = void (*)(const GemmBlock&);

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

/// The microkernel for the whole panels, if their weights are narrow or will be waited for.
Multiply panel_kernel(const Microkernels& kernels, const Gemm& gemm) {
  if (gemm.weight_type != DType::kFloat32) {
    const FloatPanelKernels& table = float_panel_kernels(kernels);
    return gemm.weight_type == DType::kFloat16 ? table.float16 : table.bfloat16;
  }
  const bool waits = !gemm.is_narrow && gemm.depth >= kLeastPacedDepth &&
                     row_bytes(gemm) * gemm.columns > cache_sizes().level2 / 2;
  return waits ? float_panel_kernels(kernels).float32 : nullptr;
}

/// How many columns the general microkernel takes at once.
int64_t column_group(const Microkernels& kernels, const Gemm& gemm) {
  if (gemm.rows.count <= kStreamedRows) {
    return gemm.columns;
  }
  return std::max<int64_t>(cache_sizes().level1 / row_bytes(gemm) / kernels.panel_width, 1) *
         kernels.panel_width;
}

/// `rows` are at most kMaxBlockRows, and `columns` start at a panel.
void multiply_block(const Microkernels& kernels, const Gemm& gemm, Range rows, Range columns) {
  std::array<const float*, kMaxBlockRows> pointers;
  find_rows(gemm.rows, rows, pointers.data());
  int64_t column = columns.begin;
  const auto take = [&](Multiply microkernel, int64_t count) {
    const int64_t skipped = column * total_depth(gemm);
    microkernel(
        {.rows = pointers.data(),
         .row_count = rows.size(),
         .offsets = gemm.offsets.data(),
         .segments = std::ssize(gemm.offsets),
         .depth = gemm.depth,
         .weights = gemm.weights + (gemm.weight_type == DType::kFloat32 ? skipped : skipped / 2),
         .columns = count,
         .output = gemm.output.at(rows.begin, column),
         .output_stride = gemm.output.stride,
         .epilogue = gemm.output.epilogue(rows.begin, column)});
    column += count;
  };
  if (const Multiply microkernel = panel_kernel(kernels, gemm)) {
    take(microkernel, columns.size() / kernels.panel_width * kernels.panel_width);
  }
  for (const int64_t group = column_group(kernels, gemm); column < columns.end;) {
    // The microkernel takes a last vector along with the panel before it.
    const int64_t left = columns.end - column;
    take(gemm.is_narrow ? kernels.narrow_gemm : kernels.gemm,
         left <= group + kernels.lanes ? left : group);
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

int64_t streaming_tasks(const ThreadPool& pool, int64_t bytes) {
  constexpr int64_t kLeastBytes = 32 << 10;
  constexpr int64_t kLongStretch = 1 << 20;
  const int64_t threads = std::clamp<int64_t>(bytes / kLeastBytes, 1, pool.size());
  const int64_t most = threads == 1 ? 1 : kTasksPerThread;
  return threads * std::clamp<int64_t>(bytes / threads / kLongStretch, 1, most);
}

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
  Grid grid = choose_grid(kernels, first, wanted);
  if (first.rows.count <= kStreamedRows) {
    grid.column_parts =
        std::min(grid.column_parts, streaming_tasks(pool, row_bytes(first) * first.columns));
  }
  const int64_t blocks = grid.row_parts * grid.column_parts;
  ThreadPool& workers = work < kMinTaskWork / count ? ThreadPool::serial() : pool;
  // The groups of a convolution share rows, and even cache lines, so a thread takes a block of all.
  workers.run(count * blocks,
              [&](int64_t task, int) { grid.run(kernels, product(task % count), task / count); });
}

}  // namespace tiercel
