// Windows bitmaps without compression: palettes of 1 to 8 bits, and pixels of 16 to 32.
#include <bit>

#include "base/error.h"
#include "base/integer.h"
#include "image/codecs.h"
#include "image/geometry.h"

namespace tiercel {
namespace {

constexpr int64_t kFileHeader = 14;
constexpr int64_t kSmallestInfoHeader = 40;

enum Compression : uint32_t { kPlain = 0, kMasked = 3 };

/// A little-endian number of up to four bytes.
uint32_t number_at(std::string_view bytes, int64_t offset, int64_t width) {
  require(offset + width <= std::ssize(bytes), "the bitmap ends after {} bytes", bytes.size());
  uint32_t number = 0;
  for (int64_t i = width; i-- > 0;) {
    number = number << 8 | static_cast<uint8_t>(bytes[offset + i]);
  }
  return number;
}

/// Which bits of a pixel, or of a palette's entry, are red, green and blue.
std::array<uint32_t, 3> channel_masks(std::string_view bytes, int64_t bits, uint32_t compression) {
  if (compression == kMasked) {
    return {number_at(bytes, 54, 4), number_at(bytes, 58, 4), number_at(bytes, 62, 4)};
  }
  return bits == 16 ? std::array{0x7C00U, 0x03E0U, 0x001FU} : std::array{0xFF0000U, 0xFF00U, 0xFFU};
}

uint8_t channel_of(uint32_t colour, uint32_t mask) {
  return mask == 0 ? 0 : static_cast<uint8_t>(uint64_t{colour & mask} * 255 / mask);
}

}  // namespace

DecodedPicture decode_bmp(std::string_view bytes) {
  const int64_t first_row = number_at(bytes, 10, 4);
  const int64_t info_size = number_at(bytes, kFileHeader, 4);
  const int64_t width = static_cast<int32_t>(number_at(bytes, 18, 4));
  const int64_t signed_height = static_cast<int32_t>(number_at(bytes, 22, 4));
  const int64_t bits = number_at(bytes, 28, 2);
  const uint32_t compression = number_at(bytes, 30, 4);
  if (info_size < kSmallestInfoHeader || (compression != kPlain && compression != kMasked)) {
    fail(ErrorCode::kUnsupported, "expected a Windows bitmap without compression");
  }
  require(bits == 24 || (std::has_single_bit(static_cast<uint32_t>(bits)) && bits <= 32),
          "a bitmap cannot have {} bits in a pixel", bits);
  const int64_t height = std::abs(signed_height);
  check_picture_size(width, height);
  const int64_t row_bytes = ceil_div(width * bits, 32) * 4;
  require(first_row + row_bytes * (height - 1) < std::ssize(bytes),
          "the bitmap ends after {} bytes", bytes.size());

  const std::array<uint32_t, 3> masks = channel_masks(bytes, bits, compression);
  std::vector<uint8_t> pixels;
  pixels.reserve(width * height * 3);
  for (int64_t y = 0; y < height; ++y) {
    const int64_t row = first_row + row_bytes * (signed_height > 0 ? height - 1 - y : y);
    for (int64_t x = 0; x < width; ++x) {
      uint32_t colour = number_at(bytes, row + x * bits / 8, ceil_div(bits, 8));
      if (bits <= 8) {
        const int64_t entry = (colour >> (8 - bits - x * bits % 8)) & ((1U << bits) - 1);
        colour = number_at(bytes, kFileHeader + info_size + 4 * entry, 3);
      }
      for (const uint32_t mask : masks) {
        pixels.push_back(channel_of(colour, mask));
      }
    }
  }
  return {Picture(PixelFormat::kRgb, width, height, std::move(pixels))};
}

}  // namespace tiercel
