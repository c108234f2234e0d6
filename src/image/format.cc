// Settles a picture's options from the caller's choices, the model's metadata and the value's type.
#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "base/error.h"
#include "image/conversion.h"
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

/// Empty if the key is absent.
template <class T, size_t kCount>
std::optional<T> read_choice(const ModelMetadata& metadata, std::string_view key,
                             const std::array<Choice<T>, kCount>& choices) {
  const std::string* value = find_property(metadata, key);
  if (value == nullptr) {
    return std::nullopt;
  }
  std::vector<std::string_view> names;
  for (const Choice<T>& choice : choices) {
    if (equal_ignoring_case(*value, choice.name)) {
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

/// Empty where the sizes that would tell are free.
std::optional<PictureLayout> infer_layout(const TypeInfo& type) {
  const int64_t second = picture_axes(type, PictureLayout::kNchw).channels;
  const int64_t last = picture_axes(type, PictureLayout::kNhwc).channels;
  // [N, height, width, 3] counts as NHWC even where the height is free: nobody declares pictures
  // that are three pixels wide and have any number of channels.
  if ((last == 1 || last == 3) && second != 1 && second != 3) {
    return PictureLayout::kNhwc;
  }
  return second < 0 ? std::nullopt : std::optional(PictureLayout::kNchw);
}

/// One set of metadata serves the whole model, so the value's own channels come first.
std::optional<ChannelOrder> infer_order(int64_t channels, const ModelMetadata& metadata) {
  const auto order = read_choice(metadata, "Image.BitmapPixelFormat", kPixelFormats);
  if (channels < 0) {
    return order;
  }
  if (channels == 1) {
    return ChannelOrder::kGray;
  }
  return order == ChannelOrder::kRgb ? ChannelOrder::kRgb : ChannelOrder::kBgr;
}

void check_numbers(const PictureOptions& options, DType dtype) {
  for (size_t colour = 0; colour < options.mean.size(); ++colour) {
    const float mean = options.mean[colour];
    const float deviation = options.deviation[colour];
    require(std::isfinite(mean), "expected a finite mean, found {}", mean);
    require(std::isfinite(deviation) && deviation > 0,
            "expected a finite deviation above 0, found {}", deviation);
    require(options.order != ChannelOrder::kGray ||
                (mean == options.mean[0] && deviation == options.deviation[0]),
            "expected one mean and one deviation for gray, found different ones for each colour");
    require(dtype != DType::kUint8 ||
                (options.range == PixelRange::kZeroTo255 && mean == 0 && deviation == 1),
            "expected the range 0..255, mean 0 and deviation 1 for uint8, found {}, {} and {}",
            to_string(*options.range), mean, deviation);
  }
}

PictureOptions resolve(const TypeInfo& type, const ModelMetadata& metadata,
                       PictureOptions options) {
  check_gamma(metadata);
  options.layout = options.layout ? options.layout : infer_layout(type);
  const PictureLayout layout = options.layout.value_or(PictureLayout::kNchw);
  const int64_t channels = picture_axes(type, layout).channels;
  const DType dtype = type.dtype;
  require(dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kUint8,
          "a picture needs float32, float16 or uint8, found {}", to_string(dtype));
  require(channels < 0 || channels == 1 || channels == 3,
          "a picture needs 1 or 3 channels, found {} in the layout {}", channels,
          to_string(layout));

  options.order = options.order ? options.order : infer_order(channels, metadata);
  if (channels >= 0) {
    require(channels == channel_count(*options.order),
            "expected {} channels in the layout {}, found {} ({})", channels, to_string(layout),
            channel_count(*options.order), to_string(*options.order));
  }
  if (!options.range && dtype != DType::kUint8) {
    options.range = read_choice(metadata, "Image.NominalPixelRange", kPixelRanges);
  }
  options.range = options.range.value_or(PixelRange::kZeroTo255);
  check_numbers(options, dtype);
  return options;
}

}  // namespace

std::string_view to_string(PixelFormat format) {
  constexpr std::array kNames = {"BGRA", "RGBA", "BGR", "RGB", "gray", "NV12"};
  return kNames.at(static_cast<size_t>(format));
}

std::string_view to_string(PictureFit fit) {
  constexpr std::array kNames = {"crop", "stretch", "letterbox"};
  return kNames.at(static_cast<size_t>(fit));
}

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

PictureOptions resolve_picture_options(const ValueInfo& value, const ModelMetadata& metadata,
                                       const PictureOptions& options) {
  try {
    return equal_ignoring_case(value.type.denotation, "IMAGE")
               ? resolve(value.type, metadata, options)
               : resolve(value.type, {}, options);
  } catch (const Error& error) {
    rethrow_in(fmt::format("cannot use '{}' as a picture", value.name), error);
  }
}

PictureOptions complete_options(const TypeInfo& type, const PictureOptions& options) {
  PictureOptions complete = resolve(type, {}, options);
  complete.layout = complete.layout.value_or(PictureLayout::kNchw);
  complete.order = complete.order.value_or(ChannelOrder::kBgr);
  return complete;
}

TypeInfo type_of(const Tensor& tensor) {
  std::vector<Dimension> shape;
  for (const int64_t size : tensor.shape()) {
    shape.push_back({size, ""});
  }
  return {ValueKind::kTensor, tensor.dtype(), std::move(shape), nullptr};
}

}  // namespace tiercel
