// NumPy's .npy format.
#pragma once

#include <filesystem>
#include <string_view>

#include "tiercel/tensor.h"

namespace tiercel {

bool is_npy(std::string_view bytes);

/// Reads either byte order and either memory order into a tensor that owns its memory.
/// Unicode strings become UTF-8. Bytes that are not UTF-8 are the surrogates U+DC80 to U+DCFF in
/// the file, as in Python.
Tensor parse_npy(std::string_view bytes);

/// Throws kUnsupported for the types that NumPy lacks, and for a string that ends in a null
/// character, which the format could not tell from padding.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace tiercel
