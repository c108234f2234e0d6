// The decoders, which keep the headers of libpng and TurboJPEG to one file each.
#pragma once

#include <string_view>

#include "tiercel/picture.h"

namespace tiercel {

/// All give RGB, and throw on a damaged or truncated file rather than return part of it.
Picture decode_png(std::string_view bytes);
Picture decode_jpeg(std::string_view bytes);
Picture decode_bmp(std::string_view bytes);
/// The bytes must begin with one of "P1" to "P6".
Picture decode_pnm(std::string_view bytes);

Picture decode_png_or_jpeg(std::string_view bytes);

}  // namespace tiercel
