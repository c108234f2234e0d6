// Tensors from text files and from the command line, in the shape that an input calls for.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tiercel/model.h"

namespace tiercel::cli {

/// What the numbers are for.
struct NumberTarget {
  std::string name;
  TypeInfo type;               ///< A tensor of real numbers.
  std::optional<Shape> shape;  ///< From --shape.
};

struct Numbers {
  Tensor tensor;
  /// How the text was read, such as "with decimal commas".
  std::vector<std::string> notes;
};

/// Whether an argument that names no file is meant as numbers.
bool is_typed_numbers(std::string_view argument);

/// Whether the file begins as text does, which no .npy file or TensorProto does.
bool is_text_file(const std::filesystem::path& path);

Numbers parse_numbers(std::string_view text, const NumberTarget& target);
Numbers load_numbers(const std::filesystem::path& path, const NumberTarget& target);

}  // namespace tiercel::cli
