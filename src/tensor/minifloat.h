// The floats of 8 and 4 bits, as their bit patterns.
#pragma once

#include <array>
#include <cstdint>

#include "tensor/convert.h"

namespace tiercel {

/// The value of each bit pattern.
const std::array<float, 256>& minifloat_values(DType dtype);

/// Writes one byte for each value, also for a 4-bit type.
void encode_minifloats(const float* values, DType dtype, uint8_t* patterns, int64_t count,
                       CastMode mode);

}  // namespace tiercel
