// GridSample's attributes, for any device.
#pragma once

#include "ir/attributes.h"

namespace tiercel::grid_sample {

enum class Mode { kLinear, kNearest, kCubic };
enum class Padding { kZeros, kBorder, kReflection };

struct Settings {
  explicit Settings(const Attributes& attributes)
      : mode(static_cast<Mode>(attributes.choice("mode", {"linear", "nearest", "cubic"}))),
        padding(static_cast<Padding>(
            attributes.choice("padding_mode", {"zeros", "border", "reflection"}))),
        aligns_corners(attributes.flag("align_corners")) {}

  Mode mode;
  Padding padding;
  bool aligns_corners;
};

}  // namespace tiercel::grid_sample
