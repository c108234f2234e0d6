// Netpbm's formats P1 to P6: black and white, gray and colour, each as text and as bytes.
#include <charconv>

#include "base/error.h"
#include "image/codecs.h"
#include "image/geometry.h"

namespace tiercel {
namespace {

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  /// The next decimal number, of at most `digits` digits.
  int64_t number(size_t digits = 10) {
    while (!rest_.empty() && (rest_[0] == '#' || static_cast<uint8_t>(rest_[0]) <= ' ')) {
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find_first_of("\r\n"), rest_.size())
                                          : 1);
    }
    uint32_t value = 0;
    const char* last = rest_.data() + std::min(digits, rest_.size());
    const auto [end, error] = std::from_chars(rest_.data(), last, value);
    require(error == std::errc(), "expected a number {} bytes before the end", rest_.size());
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  int64_t byte() {
    require(!rest_.empty(), "the picture ends too soon");
    const auto value = static_cast<uint8_t>(rest_[0]);
    rest_.remove_prefix(1);
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace

DecodedPicture decode_pnm(std::string_view bytes) {
  const int format = bytes[1] - '1';
  const bool is_text = format < 3;
  const bool is_bilevel = format % 3 == 0;
  const int64_t channels = format % 3 == 2 ? 3 : 1;
  Cursor cursor(bytes.substr(2));
  const int64_t width = cursor.number();
  const int64_t height = cursor.number();
  const int64_t white = is_bilevel ? 1 : cursor.number();
  check_picture_size(width, height);
  require(white > 0 && white < 65536, "expected white from 1 to 65535, found {}", white);
  cursor.byte();

  int64_t bits = 0;
  const auto sample = [&](int64_t x) {
    if (is_bilevel) {
      bits = is_text || x % 8 != 0 ? bits : cursor.byte();
      return (is_text ? cursor.number(1) : (bits >> (7 - x % 8)) & 1) == 0 ? int64_t{1} : 0;
    }
    const int64_t first = is_text ? cursor.number() : cursor.byte();
    return is_text || white < 256 ? first : first * 256 + cursor.byte();
  };
  std::vector<uint8_t> pixels;
  for (int64_t i = 0; i < width * height * channels; ++i) {
    const int64_t level = (std::min(sample(i % width), white) * 255 + white / 2) / white;
    pixels.insert(pixels.end(), 3 / channels, static_cast<uint8_t>(level));
  }
  return {Picture(PixelFormat::kRgb, width, height, std::move(pixels))};
}

}  // namespace tiercel
