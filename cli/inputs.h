// Turns what the command line says about a model's inputs into values and shapes.
#pragma once

#include <map>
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
};

struct PictureSource {
  int64_t width;
  int64_t height;
  PictureOptions format;
};

struct Input {
  std::string name;
  Value value;
  std::string file = {};  ///< Empty if the value was typed or generated.
  std::optional<PictureSource> picture = {};
  bool is_typed = false;  ///< Whether it came from --text.
};

/// Reads [NAME=]FILE and [NAME=]TEXT arguments. Files with no name go, in order, to the inputs
/// that none names. A text with no name goes to the only input of strings.
std::vector<Input> load_inputs(const Model& model, const std::vector<std::string>& files,
                               const std::vector<std::string>& texts, const PictureFlags& flags);

std::vector<NamedValue> named_values(const std::vector<Input>& inputs);

/// Reads NAME=1x3x224x224 arguments. The name may be left out where the model has one input.
std::map<std::string, Shape> parse_shapes(const Model& model,
                                          const std::vector<std::string>& arguments);

/// What an optional holds, or any other type itself.
const TypeInfo& without_optional(const TypeInfo& type);

/// The input, required or overridable, of that name. Throws if there is none.
const ValueInfo& find_input(const Model& model, std::string_view name);

}  // namespace tiercel::cli
