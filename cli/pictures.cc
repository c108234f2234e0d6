#include "pictures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "declared_types.h"
#include "text.h"

namespace tiercel::cli {
namespace {

template <class T, class Given>
void set_colours(std::array<T, 3>& colours, const std::vector<Given>& numbers,
                 std::string_view flag) {
  if (numbers.size() != 1 && numbers.size() != colours.size() && !numbers.empty()) {
    fail(ErrorCode::kInvalidArgument, "{}: expected 1 or 3 numbers, found {}", flag,
         numbers.size());
  }
  for (size_t index = 0; index < colours.size() && !numbers.empty(); ++index) {
    colours.at(index) = static_cast<T>(numbers[index % numbers.size()]);
  }
}

PictureOptions format_options(const PictureFlags& flags) {
  PictureOptions options{.order = flags.order, .layout = flags.layout, .range = flags.range};
  set_colours(options.mean, flags.mean, "--mean");
  set_colours(options.deviation, flags.deviation, "--deviation");
  return options;
}

PictureOptions input_options(const PictureFlags& flags) {
  PictureOptions options = format_options(flags);
  if (flags.region.size() == 4) {
    options.region = {flags.region[0], flags.region[1], flags.region[2], flags.region[3]};
  } else if (!flags.region.empty()) {
    fail(ErrorCode::kInvalidArgument, "--region: expected LEFT,TOP,WIDTH,HEIGHT, found {} numbers",
         flags.region.size());
  }
  options.fit = flags.fit.value_or(options.region ? PictureFit::kStretch : PictureFit::kCrop);
  if (!flags.fill.empty() && options.fit != PictureFit::kLetterbox) {
    fail(ErrorCode::kInvalidArgument, "--fill: expected --fit letterbox with it, found {}",
         to_string(*options.fit));
  }
  set_colours(options.fill, flags.fill, "--fill");
  return options;
}

// What the model declares, with the sizes that the tensor really has.
ValueInfo with_sizes(ValueInfo value, const Tensor& tensor) {
  value.type = with_shape(value.type, tensor.shape());
  value.type.kind = ValueKind::kTensor;
  value.type.dtype = tensor.dtype();
  return value;
}

bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

bool can_be_pictures(const Value& value) {
  if (value.kind() != ValueKind::kTensor) {
    return false;
  }
  const Shape& shape = value.tensor().shape();
  const DType dtype = value.tensor().dtype();
  return shape.size() == 4 && value.tensor().size() > 0 &&
         (is_channel_count(shape[1]) || is_channel_count(shape[3])) &&
         (dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kUint8);
}

// The flags may be meant for the input alone, as where a colour picture gives a gray mask. So those
// that the output's type contradicts are dropped.
PictureOptions output_options(const Tensor& tensor, const PictureFlags& flags) {
  PictureOptions options = format_options(flags);
  const Shape& shape = tensor.shape();
  if (options.layout && !is_channel_count(shape[options.layout == PictureLayout::kNhwc ? 3 : 1])) {
    options.layout.reset();
  }
  const bool is_last = options.layout == PictureLayout::kNhwc || !is_channel_count(shape[1]);
  const bool is_gray = shape[is_last ? 3 : 1] == 1;
  const bool changes_colour = options.order && is_gray != (options.order == ChannelOrder::kGray);
  const bool has_colours = is_gray && (flags.mean.size() > 1 || flags.deviation.size() > 1);
  const bool is_bytes = tensor.dtype() == DType::kUint8;
  if (changes_colour || has_colours || is_bytes || flags.output_range) {
    options = {.order = changes_colour ? std::nullopt : options.order,
               .layout = options.layout,
               .range = flags.output_range || is_bytes ? flags.output_range : options.range};
  }
  return options;
}

}  // namespace

PictureInput load_pictures(const std::vector<std::string>& files, const ValueInfo& input,
                           const ModelMetadata& metadata, const PictureFlags& flags) {
  const PictureOptions options = resolve_picture_options(input, metadata, input_options(flags));
  std::vector<Picture> pictures;
  pictures.reserve(files.size());
  for (const std::string& file : files) {
    pictures.push_back(load_picture(std::filesystem::path(file)));
  }
  const Tensor tensor = to_tensor(pictures, input, options);
  const ValueInfo sized = with_sizes(input, tensor);
  const PictureOptions used = resolve_picture_options(sized, metadata, options);
  return {tensor,
          {pictures[0].width(), pictures[0].height(), pictures.size(), used,
           place_picture(pictures[0], sized, used)}};
}

bool names_picture(const std::filesystem::path& path) {
  const std::string extension = to_lower(path.extension().native());
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

PictureOutput to_picture_output(const Results& results, const Model& model,
                                const PictureFlags& flags) {
  std::vector<size_t> candidates;
  std::vector<std::string> found;
  for (size_t index = 0; index < results.size(); ++index) {
    const Value& value = results[index];
    if (can_be_pictures(value)) {
      candidates.push_back(index);
    }
    const ValueInfo& declared = model.outputs()[index];
    const bool is_tensor = value.kind() == ValueKind::kTensor;
    found.push_back(fmt::format(
        "'{}', {}", declared.name,
        to_string(is_tensor ? with_sizes(declared, value.tensor()).type : declared.type)));
  }
  if (candidates.size() != 1) {
    fail(ErrorCode::kInvalidArgument,
         "--output: for a picture, expected just one output of float32, float16 or uint8 with rank "
         "4 and 1 or 3 channels, found {}; name a folder",
         fmt::to_string(fmt::join(found, "; ")));
  }
  const Tensor& tensor = results[candidates[0]].tensor();
  const ValueInfo output = with_sizes(model.outputs()[candidates[0]], tensor);
  const PictureOptions options =
      resolve_picture_options(output, model.metadata(), output_options(tensor, flags));
  return {output.name, to_pictures(tensor, options), options};
}

std::string format_text(const PictureOptions& options) {
  const PictureOptions plain;
  std::string text =
      fmt::format("{}, {}, {}", to_string(options.layout.value()), to_string(options.order.value()),
                  to_string(options.range.value()));
  if (options.mean != plain.mean || options.deviation != plain.deviation) {
    text += fmt::format(", mean {}, deviation {}", fmt::join(options.mean, ","),
                        fmt::join(options.deviation, ","));
  }
  return text;
}

}  // namespace tiercel::cli
