#include "microkernels/targets.h"
// Highway's headers must come after the choice of targets.
#include <hwy/targets.h>

#include <vector>

namespace tiercel {

std::span<const Microkernels> available_microkernels() {
  static const std::vector<Microkernels> tables = [] {
    struct Candidate {
      std::string_view name;
      Target target;
      int64_t highway_bit;
    };
    // Highway overlooks NEON on a core without AES, though the whole program is compiled for it.
    const int64_t usable = (hwy::SupportedTargets() | HWY_STATIC_TARGET) & HWY_TARGETS;
    std::vector<Microkernels> found;
    for (const auto& [name, target, highway_bit] : {Candidate{"avx512", Target::kAvx512, HWY_AVX3},
                                                    {"avx2", Target::kAvx2, HWY_AVX2},
                                                    {"sse4", Target::kSse4, HWY_SSE4},
                                                    {"neon", Target::kNeon, HWY_NEON},
                                                    {"generic", Target::kGeneric, 0}}) {
      if (target == Target::kGeneric || (usable & highway_bit) != 0) {
        Microkernels& table = found.emplace_back();
        table.name = name;
        for (const auto install :
             {install_depthwise, install_elementwise, install_gemm, install_narrow_gemm,
              install_pixels, install_pool, install_rescale, install_winograd}) {
          install(target, table);
        }
      }
    }
    return found;
  }();
  return tables;
}

}  // namespace tiercel
