// The decoders and encoders, which keep the headers of libpng and libjpeg to one file each.
#pragma once

#include <string>
#include <string_view>

#include "tiercel/picture.h"

namespace tiercel {

/// RGB pixels as the file stores them, and the EXIF data that may ask to turn them.
struct DecodedPicture {
  Picture stored;
  std::string exif = {};
};

/// All throw on a damaged or truncated file rather than return part of it.
DecodedPicture decode_png(std::string_view bytes);
DecodedPicture decode_jpeg(std::string_view bytes);
DecodedPicture decode_bmp(std::string_view bytes);
/// The bytes must begin with one of "P1" to "P6".
DecodedPicture decode_pnm(std::string_view bytes);

/// Whichever of them the bytes begin as.
DecodedPicture decode_picture(std::string_view bytes);

/// Follows the EXIF orientation. EXIF data that is damaged counts as absent.
Picture upright(const DecodedPicture& decoded);

/// The picture must be RGB or gray, with no padding.
std::string encode_png(const Picture& picture);
std::string encode_jpeg(const Picture& picture, int quality);

}  // namespace tiercel
