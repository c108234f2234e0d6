// Sizes of pictures and of the tensors that hold them, and the limits on both.
#pragma once

#include <cstdint>

#include "tiercel/picture.h"

namespace tiercel {

constexpr int64_t channel_count(ChannelOrder order) { return order == ChannelOrder::kGray ? 1 : 3; }

/// For NV12, those of the luma.
constexpr int64_t bytes_per_pixel(PixelFormat format) {
  if (format == PixelFormat::kBgra || format == PixelFormat::kRgba) {
    return 4;
  }
  return format == PixelFormat::kBgr || format == PixelFormat::kRgb ? 3 : 1;
}

/// Where row `y`, counted from the top, begins in `picture.pixels()`.
int64_t row_offset(const Picture& picture, int64_t y);

/// Throws unless a picture may have this size. A file of a few bytes can claim gigabytes of pixels,
/// so call this before allocating.
void check_picture_size(int64_t width, int64_t height);

/// The sizes of a tensor of pictures; -1 where one is free.
struct PictureAxes {
  int64_t batch = -1;
  int64_t channels = -1;
  int64_t height = -1;
  int64_t width = -1;
};

/// Throws unless `type` is a tensor whose rank is 4 or free.
PictureAxes picture_axes(const TypeInfo& type, PictureLayout layout);

/// Throws unless the batch is free or has that many entries, and there is at least one.
void check_batch(const PictureAxes& axes, int64_t pictures);

/// `axes`, with a free height and width taken from the picture or its region. Throws unless the
/// region lies inside the picture.
PictureAxes fix_free_sizes(PictureAxes axes, const Picture& picture, const PictureOptions& options);

/// `axes` must come from `fix_free_sizes`.
PicturePlacement place(const Picture& picture, const PictureAxes& axes,
                       const PictureOptions& options);

}  // namespace tiercel
