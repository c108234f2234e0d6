// Shares out the lines along one axis of an array, so that neighbouring lines are walked together.
#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "tensor/sizes.h"

namespace tiercel {

inline constexpr int64_t kMaxBundle = 512;

/// Lines whose elements lie side by side.
struct Bundle {
  int64_t first_line;  ///< Counted among all lines.
  int64_t offset;      ///< Of the first element of the first line.
  int64_t count;       ///< At most kMaxBundle.
};

inline void for_each_bundle(ThreadPool& pool, const AroundAxis& shape,
                            FunctionRef<void(const Bundle&)> visit) {
  const int64_t bundles = ceil_div(shape.inner, kMaxBundle);
  const int64_t cost = shape.length * std::min(shape.inner, kMaxBundle);
  pool.run_ranges(shape.outer * bundles, cost, [&](Range range, int) {
    int64_t outer = range.begin / bundles;
    int64_t inner = range.begin % bundles * kMaxBundle;
    for (int64_t index = range.begin; index < range.end; ++index) {
      visit({outer * shape.inner + inner, outer * shape.length * shape.inner + inner,
             std::min(shape.inner - inner, kMaxBundle)});
      inner += kMaxBundle;
      if (inner >= shape.inner) {
        inner = 0;
        ++outer;
      }
    }
  });
}

}  // namespace tiercel
