// ONNX's ImageDecoder, as a custom operator, so that the engine itself needs no codecs.
#include <algorithm>

#include "base/error.h"
#include "image/codecs.h"

namespace tiercel {
namespace {

using namespace std::string_view_literals;

ChannelOrder pixel_format(const NodeAttributes& attributes) {
  const auto found = attributes.find("pixel_format");
  if (found == attributes.end()) {
    return ChannelOrder::kRgb;
  }
  const auto* text = std::get_if<std::string>(&found->second);
  const std::string_view name = text != nullptr ? std::string_view(*text) : "";
  require(name == "RGB" || name == "BGR" || name == "Grayscale",
          "expected the pixel_format RGB, BGR or Grayscale, found '{}'", name);
  if (name == "Grayscale") {
    return ChannelOrder::kGray;
  }
  return name == "RGB" ? ChannelOrder::kRgb : ChannelOrder::kBgr;
}

std::vector<TensorType> infer(const NodeAttributes& attributes,
                              std::span<const TensorType> inputs) {
  require(inputs.size() == 1 && inputs[0].dtype == DType::kUint8, "expected one input of uint8");
  const int64_t channels = pixel_format(attributes) == ChannelOrder::kGray ? 1 : 3;
  return {{DType::kUint8, Shape{-1, -1, channels}}};
}

/// An empty result would pass a sound picture off as a damaged one.
void refuse_missing_codecs(std::string_view bytes) {
  constexpr auto kSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"II*\0"sv, "TIFF"},
      {"MM\0*"sv, "TIFF"},
      {"RIFF", "WebP"},
      {"\0\0\0\x0cjP"sv, "JPEG 2000"},
      {"\xff\x4f\xff\x51", "JPEG 2000"},
  });
  for (const auto& [signature, name] : kSignatures) {
    if (bytes.starts_with(signature)) {
      fail(ErrorCode::kUnsupported, "expected a PNG, JPEG, BMP or PNM picture, found {}", name);
    }
  }
}

/// Empty for bytes that are no picture, or a damaged one, as the specification has it.
std::optional<Picture> try_decode(std::string_view bytes) {
  refuse_missing_codecs(bytes);
  try {
    // As in the reference evaluator, the EXIF orientation is not applied.
    return decode_picture(bytes).stored;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidFile && error.code() != ErrorCode::kInvalidArgument) {
      throw;
    }
    return std::nullopt;
  }
}

void decode(const NodeAttributes& attributes, std::span<const Tensor> inputs,
            std::span<Tensor> outputs) {
  const ChannelOrder order = pixel_format(attributes);
  const int64_t channels = order == ChannelOrder::kGray ? 1 : 3;
  const std::optional<Picture> picture =
      try_decode({static_cast<const char*>(inputs[0].data()), inputs[0].size()});
  outputs[0] = Tensor::allocate(
      DType::kUint8, {picture ? picture->height() : 0, picture ? picture->width() : 0, channels});
  const std::span<uint8_t> result = outputs[0].mutable_span<uint8_t>();
  for (size_t pixel = 0; pixel < result.size() / channels; ++pixel) {
    const uint8_t* rgb = &picture->pixels()[3 * pixel];
    if (order == ChannelOrder::kGray) {
      // ITU-R BT.601's weights, in 16 bits.
      result[pixel] = (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 32768) >> 16;
    } else if (order == ChannelOrder::kRgb) {
      std::copy_n(rgb, 3, &result[3 * pixel]);
    } else {
      std::reverse_copy(rgb, rgb + 3, &result[3 * pixel]);
    }
  }
}

}  // namespace

CustomOperator image_decoder() { return {"", "ImageDecoder", infer, decode}; }

}  // namespace tiercel
