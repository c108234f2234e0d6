// Pictures as inputs of models. This is a library of its own, so that the engine needs no codecs.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tiercel/custom_operator.h"
#include "tiercel/export.h"
#include "tiercel/model.h"
#include "tiercel/tensor.h"

namespace tiercel {

enum class ChannelOrder { kBgr, kRgb, kGray };

enum class PictureLayout { kNchw, kNhwc };

/// The numbers that black and white become.
enum class PixelRange { kZeroTo255, kZeroToOne, kMinusOneToOne, kSixteenTo235 };

/// "BGR", "NCHW", "0..255".
TIERCEL_API std::string_view to_string(ChannelOrder order);
TIERCEL_API std::string_view to_string(PictureLayout layout);
TIERCEL_API std::string_view to_string(PixelRange range);

/// A handle to a decoded picture with 8 bits a channel. It has at most 1,000,000 pixels on a side
/// and 134,217,728 in all.
class TIERCEL_API Picture {
 public:
  /// `pixels` holds the rows from the top, with no padding and with each pixel's channels together.
  Picture(ChannelOrder order, int64_t width, int64_t height, std::vector<uint8_t> pixels);

  ChannelOrder order() const;
  int64_t width() const;
  int64_t height() const;
  std::span<const uint8_t> pixels() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Whether the file begins as a PNG or a JPEG does. Throws if it cannot be read.
TIERCEL_API bool is_picture_file(const std::filesystem::path& path);

/// Reads a PNG or a JPEG as RGB. The content tells which, not the name. Alpha is dropped with no
/// blending, and neither gamma nor colour profiles are applied.
TIERCEL_API Picture load_picture(const std::filesystem::path& path);

/// ONNX's ImageDecoder, for `SessionOptions::custom_operators`. It reads PNG, JPEG, BMP and PNM.
TIERCEL_API CustomOperator image_decoder();

/// How a model wants its pictures. A pixel is mapped to `range`, less `mean`, over `deviation`.
struct PictureFormat {
  ChannelOrder order = ChannelOrder::kBgr;
  PictureLayout layout = PictureLayout::kNchw;
  PixelRange range = PixelRange::kZeroTo255;
  /// For red, green and blue, whatever `order` is. For gray the three must be equal.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {1, 1, 1};
};

/// The format that the model's `Image.*` metadata asks for, else NCHW, BGR, 0 to 255. The input's
/// own type comes first: one channel means gray, a shape that fits only NHWC means NHWC, and uint8
/// means 0 to 255. Throws on metadata that it cannot honour.
TIERCEL_API PictureFormat default_picture_format(const ValueInfo& input,
                                                 const ModelMetadata& metadata);

/// A batch of one picture for `input`, which must be float32, float16 or uint8, and of rank 4. The
/// picture is cropped around its centre to the input's aspect ratio and then scaled, with
/// antialiasing. A free height or width takes the picture's own.
TIERCEL_API Tensor to_tensor(const Picture& picture, const ValueInfo& input,
                             const PictureFormat& format);

}  // namespace tiercel
