// Scaling part of a picture to another size without aliasing.
#pragma once

#include <cstdint>

#include "image/geometry.h"
#include "tiercel/picture.h"

namespace tiercel {

/// Uses a triangle filter, widened when shrinking so that every pixel of `region` counts. A region
/// that already has the size is copied exactly. `region` must lie inside the picture.
Picture scale(const Picture& picture, const Region& region, int64_t width, int64_t height);

}  // namespace tiercel
