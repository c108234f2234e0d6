#include <array>
#include <cmath>

#include "base/error.h"
#include "image/geometry.h"
#include "image/scale.h"
#include "tiercel/picture.h"

namespace tiercel {
namespace {

// A number for each value of a byte.
using Table = std::array<float, 256>;

constexpr Table multiples_of(float weight) {
  Table table{};
  for (size_t level = 0; level < table.size(); ++level) {
    table[level] = weight * static_cast<float>(level);
  }
  return table;
}

// Windows ML's formula, in float32 and truncated. The products come from tables because a fused
// multiply-add would round otherwise, and truncation turns that into a whole level.
uint8_t luminance(const std::array<uint8_t, 3>& rgb) {
  static constexpr Table kRed = multiples_of(0.2126F);
  static constexpr Table kGreen = multiples_of(0.7152F);
  static constexpr Table kBlue = multiples_of(0.0722F);
  return static_cast<uint8_t>(kRed[rgb[0]] + kGreen[rgb[1]] + kBlue[rgb[2]]);
}

// Which of red (0), green (1) and blue (2) a channel holds.
int64_t colour_of(ChannelOrder order, int64_t channel) {
  return order == ChannelOrder::kBgr ? 2 - channel : channel;
}

std::array<uint8_t, 3> read_rgb(const uint8_t* pixel, ChannelOrder order) {
  if (order == ChannelOrder::kGray) {
    return {pixel[0], pixel[0], pixel[0]};
  }
  return {pixel[colour_of(order, 0)], pixel[1], pixel[colour_of(order, 2)]};
}

float map_to_range(float level, PixelRange range) {
  switch (range) {
    case PixelRange::kZeroToOne:
      return level / 255;
    case PixelRange::kMinusOneToOne:
      return level / 127.5F - 1;
    case PixelRange::kSixteenTo235:
      return level * 219 / 255 + 16;
    default:
      return level;
  }
}

Table normalized_levels(const PictureFormat& format, int64_t colour) {
  Table table = multiples_of(1);
  for (float& level : table) {
    level = (map_to_range(level, format.range) - format.mean[colour]) / format.deviation[colour];
  }
  return table;
}

void check_numbers(const PictureFormat& format, DType dtype) {
  require(dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kUint8,
          "a picture needs float32, float16 or uint8, found {}", to_string(dtype));
  for (size_t colour = 0; colour < format.mean.size(); ++colour) {
    const float mean = format.mean[colour];
    const float deviation = format.deviation[colour];
    require(std::isfinite(mean), "expected a finite mean, found {}", mean);
    require(std::isfinite(deviation) && deviation > 0,
            "expected a finite deviation above 0, found {}", deviation);
    require(format.order != ChannelOrder::kGray ||
                (mean == format.mean[0] && deviation == format.deviation[0]),
            "expected one mean and one deviation for gray, found different ones for each colour");
    require(dtype != DType::kUint8 || normalized_levels(format, colour) == multiples_of(1),
            "expected the range 0..255, mean 0 and deviation 1 for uint8, found {}, {} and {}",
            to_string(format.range), mean, deviation);
  }
}

Picture fit_to_input(const Picture& picture, const TypeInfo& type, const PictureFormat& format) {
  const PictureAxes axes = picture_axes(type, format.layout);
  const int64_t channels = channel_count(format.order);
  require(axes.batch < 0 || axes.batch == 1, "expected a batch of {}, found one picture",
          axes.batch);
  require(axes.channels < 0 || axes.channels == channels,
          "expected {} channels in the layout {}, found {} ({})", axes.channels,
          to_string(format.layout), channels, to_string(format.order));
  const int64_t width = axes.width < 0 ? picture.width() : axes.width;
  const int64_t height = axes.height < 0 ? picture.height() : axes.height;
  if (width == picture.width() && height == picture.height()) {
    return picture;
  }
  check_picture_size(width, height);
  return scale(picture, centre_crop(picture, width, height), width, height);
}

Tensor to_float32(const Picture& picture, const PictureFormat& format) {
  const int64_t channels = channel_count(format.order);
  const int64_t area = picture.width() * picture.height();
  const bool planar = format.layout == PictureLayout::kNchw;
  Tensor tensor = Tensor::allocate(DType::kFloat32,
                                   planar ? Shape{1, channels, picture.height(), picture.width()}
                                          : Shape{1, picture.height(), picture.width(), channels});
  const std::span<float> values = tensor.mutable_span<float>();
  const ChannelOrder source_order = picture.order();
  const uint8_t* pixels = picture.pixels().data();
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t colour = colour_of(format.order, channel);
    const Table levels = normalized_levels(format, colour);
    for (int64_t index = 0; index < area; ++index) {
      const auto rgb = read_rgb(pixels + index * channel_count(source_order), source_order);
      const uint8_t level = format.order == ChannelOrder::kGray ? luminance(rgb) : rgb[colour];
      values[planar ? channel * area + index : index * channels + channel] = levels[level];
    }
  }
  return tensor;
}

}  // namespace

Tensor to_tensor(const Picture& picture, const ValueInfo& input, const PictureFormat& format) {
  try {
    check_numbers(format, input.type.dtype);
    const Tensor tensor = to_float32(fit_to_input(picture, input.type, format), format);
    return input.type.dtype == DType::kFloat32 ? tensor : tensor.to(input.type.dtype);
  } catch (const Error& error) {
    rethrow_in(fmt::format("input '{}'", input.name), error);
  }
}

}  // namespace tiercel
