// Reads the EXIF orientation, and turns and mirrors a picture as it asks.
#include <algorithm>
#include <cstring>
#include <utility>

#include "image/codecs.h"

namespace tiercel {
namespace {

/// EXIF data has the form of a TIFF file: a byte order, then the offset of a table of tags.
int64_t read_orientation(std::string_view exif) {
  constexpr int64_t kOrientationTag = 0x0112;
  constexpr int64_t kShortType = 3;
  constexpr int64_t kEntryBytes = 12;
  const bool is_big_endian = exif.starts_with("MM");
  if (!is_big_endian && !exif.starts_with("II")) {
    return 1;
  }
  // Past the end, it reads 0.
  const auto number_at = [&](int64_t offset, int64_t width) {
    int64_t number = 0;
    for (int64_t i = 0; i < width && offset + width <= std::ssize(exif); ++i) {
      const char byte = exif[offset + (is_big_endian ? i : width - 1 - i)];
      number = number << 8 | static_cast<uint8_t>(byte);
    }
    return number;
  };
  const int64_t table = number_at(4, 4);
  for (int64_t index = 0; index < number_at(table, 2); ++index) {
    const int64_t entry = table + 2 + index * kEntryBytes;
    if (number_at(entry, 2) == kOrientationTag) {
      return number_at(entry + 8, number_at(entry + 2, 2) == kShortType ? 2 : 4);
    }
  }
  return 1;
}

}  // namespace

Picture upright(const DecodedPicture& decoded) {
  const int64_t orientation = read_orientation(decoded.exif);
  const Picture& stored = decoded.stored;
  if (orientation < 2 || orientation > 8) {
    return stored;
  }
  int64_t width = stored.width();
  int64_t height = stored.height();
  // The stored pixel that belongs at the top left, and the steps from it to the right and down.
  int64_t corner = 0;
  int64_t right = 1;
  int64_t down = width;
  if (orientation == 2 || orientation == 3 || orientation >= 7) {
    corner += width - 1;
    right = -right;
  }
  if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {
    corner += (height - 1) * width;
    down = -down;
  }
  if (orientation >= 5) {
    std::swap(width, height);
    std::swap(right, down);
  }

  // In strips, so that a quarter turn finds most pixels in the cache.
  constexpr int64_t kStrip = 64;
  Picture turned = Picture::zeros(PixelFormat::kRgb, width, height);
  const uint8_t* source = stored.pixels().data();
  uint8_t* target = turned.mutable_pixels().data();
  for (int64_t left = 0; left < width; left += kStrip) {
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = left; x < std::min(left + kStrip, width); ++x) {
        std::memcpy(target + 3 * (y * width + x), source + 3 * (corner + y * down + x * right), 3);
      }
    }
  }
  return turned;
}

}  // namespace tiercel
