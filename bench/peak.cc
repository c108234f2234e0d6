// Prints one core's peak rates of float32 multiply-adds and of reading memory as JSON: the
// yardsticks of the benchmark.
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

// Enough independent sums to hide the latency of every FMA unit, and few enough to stay in
// registers, of which x86 has only 16 before AVX-512.
constexpr int kSums = (HWY_ARCH_X86 && HWY_MAX_BYTES < 64) ? 12 : 24;

/// The sums are parameters because an array cannot hold vectors of a scalable size.
template <class... Vectors>
HWY_INLINE float multiply_add(int64_t steps, hn::Vec<Floats> factor, Vectors... sums) {
  for (int64_t step = 0; step < steps; ++step) {
    ((sums = hn::MulAdd(sums, factor, factor)), ...);
  }
  return (hn::GetLane(hn::SumOfLanes(Floats(), sums)) + ...);
}

/// Each sum starts from another number, or the compiler would merge them.
template <int... kIndices>
HWY_INLINE float run_sums(int64_t steps, float factor, std::integer_sequence<int, kIndices...>) {
  return multiply_add(steps, hn::Set(Floats(), factor), hn::Iota(Floats(), kIndices)...);
}

double measure_gflops() {
  constexpr int64_t kSteps = 1'000'000;
  // Volatile, so that the work can be neither folded, dropped, nor moved past the clock.
  volatile float factor = 0.5F;
  const auto start = std::chrono::steady_clock::now();
  factor = run_sums(kSteps, factor, std::make_integer_sequence<int, kSums>());
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return 2.0 * kSteps * kSums * static_cast<double>(hn::Lanes(Floats())) / time.count();
}

/// In GB/s. Reads one vector of each cache line, in `streams` runs at a time: how many suit the
/// prefetchers best depends on the processor.
double measure_bandwidth(std::span<const float> memory, size_t streams) {
  constexpr size_t kLine = 16;
  // An odd number of lines, so that the streams do not meet in one set of the cache.
  const size_t length = ((memory.size() / streams / kLine - 1) | 1U) * kLine;
  const auto start = std::chrono::steady_clock::now();
  auto seen = hn::Zero(Floats());
  for (size_t at = 0; at < length; at += kLine) {
    for (size_t stream = 0; stream < streams; ++stream) {
      seen = hn::Or(seen, hn::LoadU(Floats(), &memory[stream * length + at]));
    }
  }
  [[maybe_unused]] const volatile float result = hn::GetLane(seen);
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return static_cast<double>(streams * length * sizeof(float)) / time.count();
}

const char* instruction_set() { return hwy::TargetName(HWY_TARGET); }

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {

HWY_EXPORT(measure_gflops);
HWY_EXPORT(measure_bandwidth);
HWY_EXPORT(instruction_set);

double best_bandwidth() {
  constexpr size_t kHugePage = size_t{2} << 20;
  constexpr size_t kBytes = size_t{512} << 20;  // Beyond any cache.
  const std::unique_ptr<float, decltype(&std::free)> block(
      static_cast<float*>(std::aligned_alloc(kHugePage, kBytes)), std::free);
  madvise(block.get(), kBytes, MADV_HUGEPAGE);
  const std::span memory(block.get(), kBytes / sizeof(float));
  std::fill(memory.begin(), memory.end(), 1.0F);
  double best = 0;
  for (int trial = 0; trial < 16; ++trial) {
    const size_t streams = size_t{1} << (trial % 4);
    best = std::max(best, HWY_DYNAMIC_DISPATCH(measure_bandwidth)(memory, streams));
  }
  return best;
}

void print_peak() {
  // Many short trials give some a chance to run undisturbed.
  constexpr int kTrials = 200;
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    best = std::max(best, HWY_DYNAMIC_DISPATCH(measure_gflops)());
  }
  fmt::print("{{\"instruction_set\": \"{}\", \"gflops\": {:.2f}, \"bandwidth\": {:.2f}}}\n",
             HWY_DYNAMIC_DISPATCH(instruction_set)(), best, best_bandwidth());
}

}  // namespace tiercel

int main() { tiercel::print_peak(); }
#endif
