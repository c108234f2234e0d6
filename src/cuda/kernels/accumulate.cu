// Running totals. A thread takes a stretch of a line. Where there are several, their totals are
// accumulated first, in the same way, and tell each stretch what it starts from.
#include "cuda/kernels/any_number.cuh"
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/reduce.h"

namespace tiercel::cuda {
namespace {

constexpr uint32_t kStretch = 32;

/// The index counts [outer, stretches, inner], as do `starts` and `stretch_totals`.
template <class Wide>
struct AccumulateStretch {
  Lines lines;
  Accumulation how;
  Divisor inner;
  Divisor stretches;
  /// These three may be null.
  const Wide* starts = nullptr;
  Wide* stretch_totals = nullptr;
  Totals running = {};

  __device__ void operator()(uint32_t index) const {
    uint32_t outer = index;
    const uint32_t column = inner.split(outer);
    const uint32_t first = stretches.split(outer) * kStretch;
    const auto length = static_cast<uint32_t>(lines.length);
    Wide total = starts != nullptr ? starts[index] : static_cast<Wide>(how.multiplies);
    for (uint32_t step = first; step < min(first + kStretch, length); ++step) {
      const uint32_t position = how.reverse ? length - 1 - step : step;
      const uint32_t at = (outer * length + position) * inner.value() + column;
      const Wide before = total;
      total =
          add_or_multiply(how.multiplies, before, load_wide<Wide>(lines.dtype, lines.values, at));
      if (running.values != nullptr) {
        store_wide(running.dtype, running.values, at, how.exclusive ? before : total);
      }
    }
    if (stretch_totals != nullptr) {
      stretch_totals[index] = total;
    }
  }
};

template <class Wide>
void accumulate(const Queue& queue, const Lines& lines, const Accumulation& how,
                const Totals& totals, const Scratch& scratch) {
  constexpr DType kWide = std::is_integral_v<Wide> ? DType::kInt64 : DType::kFloat64;
  const int64_t stretches = blocks_for(lines.length, kStretch);
  const int64_t count = lines.outer * stretches * lines.inner;
  AccumulateStretch<Wide> kernel{lines, how, Divisor(lines.inner), Divisor(stretches)};
  if (stretches > 1) {
    auto* starts = static_cast<Wide*>(scratch(count * static_cast<int64_t>(sizeof(Wide))));
    kernel.stretch_totals = starts;
    launch_each(queue, count, kernel);
    accumulate<Wide>(queue, {kWide, starts, lines.outer, stretches, lines.inner},
                     {how.multiplies, true, false}, {kWide, starts}, scratch);
    kernel.stretch_totals = nullptr;
    kernel.starts = starts;
  }
  kernel.running = totals;
  launch_each(queue, count, kernel);
}

}  // namespace

void launch_accumulate(const Queue& queue, const Lines& lines, const Accumulation& accumulation,
                       const Totals& totals, const Scratch& scratch) {
  if (is_folded_as_real(lines.dtype)) {
    accumulate<double>(queue, lines, accumulation, totals, scratch);
  } else {
    accumulate<int64_t>(queue, lines, accumulation, totals, scratch);
  }
}

}  // namespace tiercel::cuda
