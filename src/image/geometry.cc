#include "image/geometry.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tiercel {

void check_picture_size(int64_t width, int64_t height) {
  constexpr int64_t kMaxSide = 1'000'000;
  constexpr int64_t kMaxPixels = int64_t{1} << 27;
  require(width > 0 && height > 0, "expected at least 1x1 pixels, found {}x{}", width, height);
  if (width > kMaxSide || height > kMaxSide || width * height > kMaxPixels) {
    fail(ErrorCode::kUnsupported, "expected at most {} pixels, and {} on a side, found {}x{}",
         kMaxPixels, kMaxSide, width, height);
  }
}

PictureAxes picture_axes(const TypeInfo& type, PictureLayout layout) {
  require(type.kind == ValueKind::kTensor, "a picture needs a tensor, found {}",
          to_string(type.kind));
  if (!type.shape) {
    return {};
  }
  const std::vector<Dimension>& shape = *type.shape;
  require(shape.size() == 4, "a picture needs a tensor of rank 4, found rank {}", shape.size());
  if (layout == PictureLayout::kNhwc) {
    return {shape[0].size, shape[3].size, shape[1].size, shape[2].size};
  }
  return {shape[0].size, shape[1].size, shape[2].size, shape[3].size};
}

Region centre_crop(const Picture& picture, int64_t width, int64_t height) {
  // In float32, as in Windows ML, so that both choose the same pixels.
  const float ratio = static_cast<float>(width) / static_cast<float>(height);
  const float fitting_width = ratio * static_cast<float>(picture.height());
  Region region{0, 0, picture.width(), picture.height()};
  if (fitting_width < static_cast<float>(picture.width())) {
    region.width = std::clamp<int64_t>(std::llround(fitting_width), 1, picture.width());
  } else {
    const float fitting_height = static_cast<float>(picture.width()) / ratio;
    region.height = std::clamp<int64_t>(std::llround(fitting_height), 1, picture.height());
  }
  region.left = (picture.width() - region.width) / 2;
  region.top = (picture.height() - region.height) / 2;
  return region;
}

}  // namespace tiercel
