// Sizes of pictures and of the inputs that take them, and the limits on both.
#pragma once

#include <cstdint>

#include "tiercel/picture.h"

namespace tiercel {

constexpr int64_t channel_count(ChannelOrder order) { return order == ChannelOrder::kGray ? 1 : 3; }

/// Throws unless a picture may have this size. A file of a few bytes can claim gigabytes of pixels,
/// so call this before allocating.
void check_picture_size(int64_t width, int64_t height);

/// The sizes that a model declares for a picture input; -1 where one is free.
struct PictureAxes {
  int64_t batch = -1;
  int64_t channels = -1;
  int64_t height = -1;
  int64_t width = -1;
};

/// Throws unless `type` is a tensor whose rank is 4 or free.
PictureAxes picture_axes(const TypeInfo& type, PictureLayout layout);

struct Region {
  int64_t left;
  int64_t top;
  int64_t width;
  int64_t height;
};

/// The largest centred part of `picture` that has the aspect ratio of `width` to `height`.
Region centre_crop(const Picture& picture, int64_t width, int64_t height);

}  // namespace tiercel
