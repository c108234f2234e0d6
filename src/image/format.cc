#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/error.h"
#include "image/geometry.h"
#include "tiercel/picture.h"

namespace tiercel {
namespace {

template <class T>
struct Choice {
  std::string_view name;
  T value;
};

constexpr std::array<Choice<ChannelOrder>, 5> kPixelFormats = {{
    {"Bgr8", ChannelOrder::kBgr},
    {"Bgra8", ChannelOrder::kBgr},
    {"Rgb8", ChannelOrder::kRgb},
    {"Rgba8", ChannelOrder::kRgb},
    {"Gray8", ChannelOrder::kGray},
}};

constexpr std::array<Choice<PixelRange>, 4> kPixelRanges = {{
    {"NominalRange_0_255", PixelRange::kZeroTo255},
    {"Normalized_0_1", PixelRange::kZeroToOne},
    {"Normalized_1_1", PixelRange::kMinusOneToOne},
    {"NominalRange_16_235", PixelRange::kSixteenTo235},
}};

// ASCII only, so that the locale has no say.
bool equal_ignoring_case(std::string_view a, std::string_view b) {
  const auto lower = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  };
  return std::ranges::equal(a, b, {}, lower, lower);
}

const std::string* find_property(const ModelMetadata& metadata, std::string_view key) {
  for (const auto& [name, value] : metadata.properties) {
    if (equal_ignoring_case(name, key)) {
      return &value;
    }
  }
  return nullptr;
}

// The first choice is the default.
template <class T, size_t kCount>
T read_choice(const ModelMetadata& metadata, std::string_view key,
              const std::array<Choice<T>, kCount>& choices) {
  const std::string* value = find_property(metadata, key);
  std::vector<std::string_view> names;
  for (const Choice<T>& choice : choices) {
    if (value == nullptr || equal_ignoring_case(*value, choice.name)) {
      return choice.value;
    }
    names.push_back(choice.name);
  }
  fail(ErrorCode::kUnsupported, "expected the model's {} to be one of {}, found '{}'", key,
       join(names), *value);
}

void check_gamma(const ModelMetadata& metadata) {
  const std::string* gamma = find_property(metadata, "Image.ColorSpaceGamma");
  if (gamma != nullptr && equal_ignoring_case(*gamma, "Linear")) {
    fail(ErrorCode::kUnsupported,
         "expected the model's Image.ColorSpaceGamma to be SRGB, found '{}': gamma is not "
         "converted, so give it a tensor",
         *gamma);
  }
}

PictureLayout infer_layout(const TypeInfo& type) {
  const auto has_picture_channels = [&](PictureLayout layout) {
    const int64_t channels = picture_axes(type, layout).channels;
    return channels == 1 || channels == 3;
  };
  // [N, height, width, 3] counts as NHWC even where the height is free: nobody declares pictures
  // that are three pixels wide and have any number of channels.
  return has_picture_channels(PictureLayout::kNhwc) && !has_picture_channels(PictureLayout::kNchw)
             ? PictureLayout::kNhwc
             : PictureLayout::kNchw;
}

}  // namespace

std::string_view to_string(ChannelOrder order) {
  if (order == ChannelOrder::kGray) {
    return "gray";
  }
  return order == ChannelOrder::kRgb ? "RGB" : "BGR";
}

std::string_view to_string(PictureLayout layout) {
  return layout == PictureLayout::kNhwc ? "NHWC" : "NCHW";
}

std::string_view to_string(PixelRange range) {
  switch (range) {
    case PixelRange::kZeroToOne:
      return "0..1";
    case PixelRange::kMinusOneToOne:
      return "-1..1";
    case PixelRange::kSixteenTo235:
      return "16..235";
    default:
      return "0..255";
  }
}

PictureFormat default_picture_format(const ValueInfo& input, const ModelMetadata& metadata) {
  try {
    check_gamma(metadata);
    PictureFormat format;
    format.layout = infer_layout(input.type);
    // One set of metadata serves the whole model, so it may be about another input or an output.
    format.order = read_choice(metadata, "Image.BitmapPixelFormat", kPixelFormats);
    const int64_t channels = picture_axes(input.type, format.layout).channels;
    if (channels == 1) {
      format.order = ChannelOrder::kGray;
    } else if (channels == 3 && format.order == ChannelOrder::kGray) {
      format.order = ChannelOrder::kBgr;
    }
    if (input.type.dtype != DType::kUint8) {
      format.range = read_choice(metadata, "Image.NominalPixelRange", kPixelRanges);
    }
    return format;
  } catch (const Error& error) {
    rethrow_in(fmt::format("input '{}'", input.name), error);
  }
}

}  // namespace tiercel
