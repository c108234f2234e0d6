// Turns what the command line says about a model's inputs into values and shapes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pictures.h"
#include "tiercel/session.h"

namespace tiercel::cli {

struct Options;

struct Input {
  std::string name;
  Value value;
  std::vector<std::string> files = {};  ///< None if the value was typed or generated.
  std::optional<PictureSource> picture = {};
  bool is_typed = false;  ///< Whether it came from the command line itself.
  /// How a text file was read, such as "with decimal commas".
  std::vector<std::string> notes = {};
};

/// The inputs that the command line gives. Files and numbers with no name go, in order, to the
/// inputs that none names. A text with no name goes to the only input of strings.
std::vector<Input> load_inputs(const Model& model, const Options& options);

/// As `load_inputs`, and generates those that are not given.
std::vector<Input> complete_inputs(const Model& model, const Options& options);

std::vector<NamedValue> named_values(const std::vector<Input>& inputs);

/// Reads NAME=1x3x224x224 arguments. The name may be left out where the model has one input.
std::map<std::string, Shape> parse_shapes(const Model& model,
                                          const std::vector<std::string>& arguments);

/// The input, required or overridable, of that name. Throws if there is none.
const ValueInfo& find_input(const Model& model, std::string_view name);

}  // namespace tiercel::cli
