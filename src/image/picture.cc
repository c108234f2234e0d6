#include "tiercel/picture.h"

#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "image/codecs.h"
#include "image/geometry.h"

namespace tiercel {
namespace {

bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG\r\n\x1a\n"); }

bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8\xff"); }

}  // namespace

Picture decode_png_or_jpeg(std::string_view bytes) {
  if (is_png(bytes)) {
    return decode_png(bytes);
  }
  if (is_jpeg(bytes)) {
    return decode_jpeg(bytes);
  }
  fail(ErrorCode::kInvalidFile, "expected a PNG or a JPEG, found {}",
       bytes.empty() ? "an empty file" : "another format");
}

struct Picture::State {
  ChannelOrder order;
  int64_t width;
  int64_t height;
  std::vector<uint8_t> pixels;
};

Picture::Picture(ChannelOrder order, int64_t width, int64_t height, std::vector<uint8_t> pixels) {
  check_picture_size(width, height);
  const int64_t bytes = width * height * channel_count(order);
  require(std::ssize(pixels) == bytes, "expected {} bytes for {}x{} pixels in {}, found {}", bytes,
          width, height, to_string(order), pixels.size());
  state_ = std::make_shared<State>(State{order, width, height, std::move(pixels)});
}

ChannelOrder Picture::order() const { return state_->order; }

int64_t Picture::width() const { return state_->width; }

int64_t Picture::height() const { return state_->height; }

std::span<const uint8_t> Picture::pixels() const { return state_->pixels; }

bool is_picture_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  return is_png(file.bytes()) || is_jpeg(file.bytes());
}

Picture load_picture(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    return decode_png_or_jpeg(file.bytes());
  } catch (const Error& error) {
    rethrow_in(fmt::format("cannot read the picture '{}'", path.native()), error);
  }
}

}  // namespace tiercel
