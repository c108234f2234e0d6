// Tells which of a convolution's evenly spaced pixels lie in the padding.
#pragma once

#include "base/integer.h"

namespace tiercel {

/// Pixels of a picture along one axis: every `step`th, from `origin` on.
struct PixelLine {
  int64_t origin;
  int64_t step;
  int64_t length;  ///< Of the picture.

  int64_t at(int64_t index) const { return origin + index * step; }
  bool has(int64_t index) const { return at(index) >= 0 && at(index) < length; }

  /// Those of the first `count` that are inside the picture.
  Range inside(int64_t count) const {
    const int64_t begin = std::clamp<int64_t>(ceil_div(-origin, step), 0, count);
    return {begin, std::clamp(ceil_div(length - origin, step), begin, count)};
  }
};

}  // namespace tiercel
