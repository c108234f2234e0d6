// Tells a file's format by its content when reading, and by its name when writing.
#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "image/codecs.h"

namespace tiercel {
namespace {

using namespace std::string_view_literals;
using Decoder = DecodedPicture (*)(std::string_view);

// The signatures of BMP and PNM alone could be the title line of a table: "BMI,age", "P1 P2".
bool is_bmp(std::string_view bytes) {
  constexpr size_t kHighBytesOfHeaderSize = 15;
  return bytes.starts_with("BM") && bytes.size() > kHighBytesOfHeaderSize &&
         bytes.substr(kHighBytesOfHeaderSize).starts_with("\0\0\0"sv);
}

bool is_pnm(std::string_view bytes) {
  if (bytes.size() < 3 || bytes[0] != 'P' || bytes[1] < '1' || bytes[1] > '6') {
    return false;
  }
  const size_t next = bytes.find_first_not_of(" \t\r\n", 2);
  return next != std::string_view::npos &&
         (bytes[next] == '#' || (next > 2 && bytes[next] >= '0' && bytes[next] <= '9'));
}

/// Null if there is none.
Decoder find_decoder(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) {
    return decode_png;
  }
  if (bytes.starts_with("\xff\xd8\xff")) {
    return decode_jpeg;
  }
  if (is_bmp(bytes)) {
    return decode_bmp;
  }
  return is_pnm(bytes) ? decode_pnm : nullptr;
}

std::string encode(const Picture& picture, std::string extension, int quality) {
  std::ranges::transform(extension, extension.begin(), [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  });
  require(extension == ".png" || extension == ".jpg" || extension == ".jpeg",
          "expected the extension .png, .jpg or .jpeg, found '{}'", extension);
  require(quality >= 1 && quality <= 100, "expected a quality from 1 to 100, found {}", quality);
  const bool is_gray = picture.format() == PixelFormat::kGray;
  const Picture plain = picture.to(is_gray ? PixelFormat::kGray : PixelFormat::kRgb);
  return extension == ".png" ? encode_png(plain) : encode_jpeg(plain, quality);
}

}  // namespace

DecodedPicture decode_picture(std::string_view bytes) {
  const Decoder decode = find_decoder(bytes);
  if (decode == nullptr) {
    fail(ErrorCode::kInvalidFile, "expected a PNG, JPEG, BMP or PNM picture, found {}",
         bytes.empty() ? "an empty file" : "another format");
  }
  try {
    return reporting_lack_of_memory([&] { return decode(bytes); });
  } catch (const Error& error) {
    const bool is_damaged = error.code() == ErrorCode::kInvalidArgument;
    throw Error(is_damaged ? ErrorCode::kInvalidFile : error.code(), error.what());
  }
}

bool is_picture_file(const std::filesystem::path& path) {
  return find_decoder(MappedFile(path).bytes()) != nullptr;
}

Picture load_picture(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    return upright(decode_picture(file.bytes()));
  } catch (const Error& error) {
    rethrow_in(fmt::format("cannot read the picture '{}'", path.native()), error);
  }
}

Picture load_picture(std::span<const std::byte> bytes) {
  return upright(decode_picture({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
}

void save_picture(const Picture& picture, const std::filesystem::path& path, int quality) {
  std::string bytes;
  try {
    bytes = encode(picture, path.extension().native(), quality);
  } catch (const Error& error) {
    rethrow_in(fmt::format("cannot write the picture '{}'", path.native()), error);
  }
  write_file(path, {bytes});
}

}  // namespace tiercel
