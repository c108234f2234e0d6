#include "profile/ceilings.h"

#include <algorithm>
#include <limits>

#include "base/processor.h"
#include "base/thread_pool.h"
#include "microkernels/microkernels.h"
#include "profile/process_counters.h"
#include "tensor/memory.h"

namespace tiercel {
namespace {

constexpr int64_t kSweepBytes = int64_t{256} << 20;

/// Gives each thread `floats` zeros of its own, and the nanoseconds of the fastest trial in which
/// each works on them. Many short trials give some a chance to run undisturbed.
double best_time(ThreadPool& pool, int64_t floats, int trials,
                 FunctionRef<void(float*, int trial)> work) {
  Buffer buffer;
  const int64_t stride = round_up(floats, kFloatsPerLine);
  auto* data = reinterpret_cast<float*>(buffer.reserve(pool.size() * stride * sizeof(float)));
  pool.run(pool.size(), [&](int64_t share, int) { std::fill_n(data + share * stride, floats, 0); });
  int64_t best = std::numeric_limits<int64_t>::max();
  for (int trial = 0; trial < trials; ++trial) {
    const int64_t start = wall_nanoseconds();
    pool.run(pool.size(), [&](int64_t share, int) { work(data + share * stride, trial); });
    best = std::min(best, wall_nanoseconds() - start);
  }
  return static_cast<double>(std::max<int64_t>(best, 1));
}

double measure_gflops(const Microkernels& kernels, ThreadPool& pool) {
  constexpr int64_t kDepth = 96;
  constexpr int kRepeats = 1000;
  constexpr int kTrials = 60;
  const int64_t columns = kernels.panel_width;
  const int64_t floats = (kDepth + kGemmRows) * columns + kGemmRows * kDepth;
  const double time = best_time(pool, floats, kTrials, [&](float* weights, int) {
    float* output = weights + kDepth * columns;
    std::array<const float*, kGemmRows> rows{};
    for (int row = 0; row < kGemmRows; ++row) {
      rows[row] = output + kGemmRows * columns + row * kDepth;
    }
    const int64_t offset = 0;
    const GemmBlock block{.rows = rows.data(),
                          .row_count = kGemmRows,
                          .offsets = &offset,
                          .segments = 1,
                          .depth = kDepth,
                          .weights = weights,
                          .columns = columns,
                          .output = output,
                          .output_stride = columns};
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      kernels.gemm(block);
    }
  });
  return 2.0 * kGemmRows * kDepth * kRepeats * static_cast<double>(columns * pool.size()) / time;
}

struct Sweep {
  int64_t bytes_per_thread;
  /// Trials take the parts in turn, so a part has left the caches when it comes up again.
  int parts;
  int repeats;
};

double measure_bandwidth(const Microkernels& kernels, ThreadPool& pool, const Sweep& sweep) {
  constexpr int kTrials = 48;
  const int64_t count =
      round_up(sweep.bytes_per_thread / sweep.parts / 2 / sizeof(float), kFloatsPerLine);
  const double time = best_time(pool, 2 * count * sweep.parts, kTrials, [&](float* all, int trial) {
    float* sums = all + 2 * count * (trial % sweep.parts);
    const BinaryBlock block{{sums, 0, false}, {sums + count, 0, false}, sums, 0, 1, count};
    for (int repeat = 0; repeat < sweep.repeats; ++repeat) {
      kernels.binary(BinaryKind::kAdd, block);
    }
  });
  // Two are read and one is written, which is also how an Add's bytes are counted.
  return 3.0 * sizeof(float) * sweep.repeats * static_cast<double>(count * pool.size()) / time;
}

}  // namespace

Ceilings measure_ceilings(std::string_view instruction_set, int threads) {
  const std::span<const Microkernels> available = available_microkernels();
  const auto named = std::ranges::find(available, instruction_set, &Microkernels::name);
  const Microkernels& kernels = named != available.end() ? *named : available.front();
  ThreadPool pool(std::min(threads, available_cores()));
  return {std::string(kernels.name), pool.size(), measure_gflops(kernels, pool),
          measure_bandwidth(kernels, pool, {cache_sizes().level2 / 2, 1, 50}),
          measure_bandwidth(kernels, pool, {kSweepBytes / pool.size(), 16, 1})};
}

}  // namespace tiercel
