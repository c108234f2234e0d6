#include "image/geometry.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tiercel {
namespace {

PictureRegion chosen_region(const Picture& picture, const PictureOptions& options) {
  return options.region.value_or(PictureRegion{0, 0, picture.width(), picture.height()});
}

/// The largest centred part of `whole` that has the aspect ratio of `model`.
PictureRegion centred_part(const PictureRegion& whole, const PictureRegion& model) {
  // In float32, as in Windows ML, so that both choose the same pixels.
  const float ratio = static_cast<float>(model.width) / static_cast<float>(model.height);
  const float fitting_width = ratio * static_cast<float>(whole.height);
  PictureRegion part = whole;
  if (fitting_width < static_cast<float>(whole.width)) {
    part.width = std::clamp<int64_t>(std::llround(fitting_width), 1, whole.width);
  } else {
    const float fitting_height = static_cast<float>(whole.width) / ratio;
    part.height = std::clamp<int64_t>(std::llround(fitting_height), 1, whole.height);
  }
  part.left += (whole.width - part.width) / 2;
  part.top += (whole.height - part.height) / 2;
  return part;
}

}  // namespace

int64_t row_offset(const Picture& picture, int64_t y) {
  const int64_t stride = picture.stride();
  return (stride > 0 ? y : y - (picture.height() - 1)) * stride;
}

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

void check_batch(const PictureAxes& axes, int64_t pictures) {
  require(pictures > 0, "expected at least one picture, found none");
  require(axes.batch < 0 || axes.batch == pictures, "expected a batch of {}, found {} {}",
          axes.batch, pictures, pictures == 1 ? "picture" : "pictures");
}

PictureAxes fix_free_sizes(PictureAxes axes, const Picture& picture,
                           const PictureOptions& options) {
  const auto [left, top, width, height] = chosen_region(picture, options);
  require(left >= 0 && top >= 0 && width > 0 && height > 0 && width <= picture.width() - left &&
              height <= picture.height() - top,
          "expected a region inside the picture of {}x{}, found {}x{} at ({}, {})", picture.width(),
          picture.height(), width, height, left, top);
  axes.width = axes.width < 0 ? width : axes.width;
  axes.height = axes.height < 0 ? height : axes.height;
  check_picture_size(axes.width, axes.height);
  return axes;
}

PicturePlacement place(const Picture& picture, const PictureAxes& axes,
                       const PictureOptions& options) {
  const PictureRegion source = chosen_region(picture, options);
  const PictureRegion target{0, 0, axes.width, axes.height};
  switch (options.fit.value_or(options.region ? PictureFit::kStretch : PictureFit::kCrop)) {
    case PictureFit::kCrop:
      return {centred_part(source, target), target};
    case PictureFit::kLetterbox:
      return {source, centred_part(target, source)};
    default:
      return {source, target};
  }
}

}  // namespace tiercel
