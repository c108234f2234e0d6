// The roofs of the roofline plot, measured with the engine's own inner loops.
#pragma once

#include <string>
#include <string_view>

namespace tiercel {

struct Ceilings {
  std::string instruction_set;
  int threads;
  /// Of the float32 product microkernel, on operands in the level 1 cache.
  double gflops;
  /// In GB/s, of adding one array to another: within the level 2 caches, and far beyond them.
  double cache_bandwidth;
  double memory_bandwidth;
};

/// Takes a few tenths of a second, and 256 MiB. An instruction set that has no microkernels stands
/// for the processor's best.
Ceilings measure_ceilings(std::string_view instruction_set, int threads);

}  // namespace tiercel
