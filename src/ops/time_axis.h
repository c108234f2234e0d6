// What the kernels of TensorScatter share, on any device.
#pragma once

#include <string>

#include "ir/attributes.h"

namespace tiercel {

size_t sequence_axis(const Attributes& attributes, size_t rank);
bool is_circular(const Attributes& attributes);
std::string describe_bad_write_index(int64_t index, int64_t highest);

}  // namespace tiercel
