// Pictures in and out of the command, in the format that its options and the model ask for.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tiercel/picture.h"
#include "tiercel/session.h"

namespace tiercel::cli {

/// What the user has set overrides the model's default format.
struct PictureFlags {
  std::optional<ChannelOrder> order;
  std::optional<PictureLayout> layout;
  std::optional<PixelRange> range;
  std::vector<float> mean;  ///< No number, one for all colours, or one for each.
  std::vector<float> deviation;
  std::vector<int64_t> region;  ///< No number, or left, top, width and height.
  std::optional<PictureFit> fit;
  std::vector<int> fill;
  std::optional<PixelRange> output_range;

  /// Whether any is set that describes a tensor, in or out.
  bool has_format() const {
    return order || layout || range || !mean.empty() || !deviation.empty();
  }
  /// Whether any is set that only an input can use.
  bool has_geometry() const { return !region.empty() || fit || !fill.empty(); }
};

struct PictureSource {
  int64_t width;  ///< Of the first picture.
  int64_t height;
  size_t count;
  PictureOptions options;  ///< With order, layout, range and fit all set.
  PicturePlacement placement;
};

struct PictureInput {
  Tensor tensor;
  PictureSource source;
};

/// One batch entry for each file.
PictureInput load_pictures(const std::vector<std::string>& files, const ValueInfo& input,
                           const ModelMetadata& metadata, const PictureFlags& flags);

/// Whether the path ends in .png, .jpg or .jpeg, in any letter case.
bool names_picture(const std::filesystem::path& path);

struct PictureOutput {
  std::string name;
  std::vector<Picture> pictures;
  PictureOptions options;  ///< With order, layout and range all set.
};

/// Converts the one result that can be a batch of pictures. Throws unless there is just one.
PictureOutput to_picture_output(const Results& results, const Model& model,
                                const PictureFlags& flags);

/// "NCHW, BGR, 0..255", with the mean and deviation if they do anything.
std::string format_text(const PictureOptions& options);

}  // namespace tiercel::cli
