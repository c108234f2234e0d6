// PNG through libpng.
#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "image/codecs.h"
#include "image/geometry.h"

namespace tiercel {
namespace {

// Uses libpng's classic interface, because the simplified one converts gamma and blends alpha.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  DecodedPicture read() {
    if (info_ == nullptr) {
      fail(ErrorCode::kOutOfMemory, "cannot start the PNG decoder");
    }
    guarded([&] { read_header(); });
    const int64_t width = png_get_image_width(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    check_picture_size(width, height);
    check_length(height * static_cast<int64_t>(png_get_rowbytes(png_, info_)));

    std::vector<uint8_t> pixels(width * height * 3);
    std::vector<png_bytep> rows(height);
    for (int64_t row = 0; row < height; ++row) {
      rows[row] = &pixels[row * width * 3];
    }
    guarded([&] { read_as_rgb(rows.data()); });
    return {Picture(PixelFormat::kRgb, width, height, std::move(pixels)), exif()};
  }

 private:
  // libpng reports errors by longjmp, so `step` must hold nothing that has a destructor.
  template <class Step>
  void guarded(const Step& step) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      refuse(message_.data());
    }
    step();
  }

  [[noreturn]] static void refuse(std::string_view cause) {
    fail(ErrorCode::kInvalidFile, "expected a whole PNG, found a truncated or damaged one ({})",
         cause);
  }

  /// Refuses a file that cannot hold `stored_bytes` of pixels, before they are allocated.
  void check_length(int64_t stored_bytes) const {
    constexpr int64_t kBestDeflateRatio = 1032;
    if (std::ssize(unread_) < stored_bytes / kBestDeflateRatio) {
      refuse("too few bytes for its size");
    }
  }

  void read_header() {
    png_set_read_fn(png_, this, on_read);
    // Our own check on the size gives the better message.
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Skips text, gamma and colour profiles: they are not used, and can inflate enormously.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(png_, info_);
  }

  void read_as_rgb(png_bytepp rows) {
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    png_read_image(png_, rows);
    png_read_end(png_, info_);
  }

  std::string exif() const {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    png_get_eXIf_1(png_, info_, &size, &data);
    return {data, data + size};
  }

  static void on_read(png_structp png, png_bytep target, size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) {
      png_error(png, "the file ends early");
    }
    std::memcpy(target, unread.data(), count);
    unread.remove_prefix(count);
  }

  static void on_error(png_structp png, png_const_charp message) {
    auto& saved = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::snprintf(saved.data(), saved.size(), "%s", message);
    png_longjmp(png, 1);
  }

  // The default handler would write to the host program's standard error.
  static void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  std::string_view unread_;
  std::array<char, 256> message_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

DecodedPicture decode_png(std::string_view bytes) { return PngReader(bytes).read(); }

std::string encode_png(const Picture& picture) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = picture.width();
  image.height = picture.height();
  image.format = picture.format() == PixelFormat::kGray ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, /*convert_to_8_bit=*/0,
                                picture.pixels().data(), /*row_stride=*/0, nullptr) == 0) {
    fail(ErrorCode::kUnsupported, "cannot encode {}x{} pixels as PNG: {}", picture.width(),
         picture.height(), static_cast<const char*>(image.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace tiercel
