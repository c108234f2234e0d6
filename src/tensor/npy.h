// NumPy's .npy format.
#pragma once

#include <string>
#include <string_view>

#include "tiercel/tensor.h"

namespace tiercel {

bool is_npy(std::string_view bytes);

/// Reads either byte order and either memory order into a tensor that owns its memory.
Tensor parse_npy(std::string_view bytes);

/// The start of a .npy file, which the tensor's bytes complete.
std::string npy_header(const Tensor& tensor);

}  // namespace tiercel
