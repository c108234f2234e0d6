// The decoders, which keep the headers of libpng and TurboJPEG to one file each.
#pragma once

#include <string_view>

#include "tiercel/picture.h"

namespace tiercel {

/// Both give RGB, and throw on a damaged or truncated file rather than return part of it.
Picture decode_png(std::string_view bytes);
Picture decode_jpeg(std::string_view bytes);

}  // namespace tiercel
