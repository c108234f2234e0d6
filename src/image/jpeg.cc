#include <turbojpeg.h>

#include <memory>
#include <utility>

#include "base/error.h"
#include "image/codecs.h"
#include "image/geometry.h"

namespace tiercel {
namespace {

[[noreturn]] void fail_as_damaged(std::string_view cause) {
  fail(ErrorCode::kInvalidFile, "expected a whole JPEG, found a truncated or damaged one ({})",
       cause);
}

}  // namespace

Picture decode_jpeg(std::string_view bytes) {
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  if (!decoder) {
    fail(ErrorCode::kOutOfMemory, "cannot start the JPEG decoder");
  }
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colour_space = 0;
  if (tjDecompressHeader3(decoder.get(), data, bytes.size(), &width, &height, &subsampling,
                          &colour_space) != 0) {
    fail_as_damaged(tjGetErrorStr2(decoder.get()));
  }
  if (width == 0) {
    fail_as_damaged("it ends before the pixels begin");
  }
  if (colour_space == TJCS_CMYK || colour_space == TJCS_YCCK) {
    fail(ErrorCode::kUnsupported, "expected an RGB or gray JPEG, found a CMYK one");
  }
  check_picture_size(width, height);

  // To the library, truncation is only a warning; and a small progressive file with very many scans
  // can take minutes.
  constexpr int kFlags = TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS | TJFLAG_ACCURATEDCT;
  std::vector<uint8_t> pixels(int64_t{width} * height * 3);
  if (tjDecompress2(decoder.get(), data, bytes.size(), pixels.data(), width, /*pitch=*/0, height,
                    TJPF_RGB, kFlags) != 0) {
    fail_as_damaged(tjGetErrorStr2(decoder.get()));
  }
  return {ChannelOrder::kRgb, width, height, std::move(pixels)};
}

}  // namespace tiercel
