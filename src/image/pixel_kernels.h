// The loops over one row of pixels: the only picture code that is compiled per instruction set.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "tiercel/dtype.h"

namespace tiercel {

/// A row of levels for each of three channels.
using Planes = std::array<uint8_t*, 3>;

/// How many elements past the end of a row `blend_columns` may read and write.
inline constexpr int64_t kRowSlack = 16;

/// Target pixel i is the sum of `count` source pixels from `first[i]`, times as many weights from
/// `weights[i * count]`. `count` is even, and a multiple of 4 for pixels of one channel.
struct ColumnTaps {
  std::span<const int32_t> first;
  const float* weights;
  int64_t count;
};

/// Element i of a row is (level / divisor + offset - mean[i % kPeriod]) / deviation[i % kPeriod].
struct Normalization {
  /// A multiple of three channels, and of every vector's length.
  static constexpr int64_t kPeriod = 48;

  DType dtype = DType::kFloat32;
  bool is_identity = true;
  float divisor = 1;
  float offset = 0;
  std::array<float, kPeriod> mean{};
  std::array<float, kPeriod> deviation{};
};

struct PixelKernels {
  /// The weighted sum of rows of `length` bytes.
  void (*blend_rows)(const uint8_t* const* rows, std::span<const float> weights, float* blend,
                     int64_t length);
  /// Rounds to whole levels. A pixel has 1, 3 or 4 channels.
  void (*blend_columns)(const float* blend, int64_t channels, const ColumnTaps& taps,
                        uint8_t* pixels);

  /// Between pixels of 3 or 4 channels and planes. A fourth channel is dropped, or set to 255.
  void (*split)(const uint8_t* pixels, int64_t channels, const Planes& planes, int64_t width);
  void (*merge)(const Planes& planes, int64_t channels, uint8_t* pixels, int64_t width);

  /// Windows ML's formula, in float32 and truncated. `gray` may be one of the planes.
  void (*luminance)(const Planes& rgb, uint8_t* gray, int64_t width);
  /// Writes RGBA with an alpha of 0, for `width` rounded up to even.
  void (*nv12_to_rgba)(const uint8_t* luma, const uint8_t* chroma, uint32_t* pixels, int64_t width);

  /// Between levels and a tensor's elements. The way back rounds and clamps.
  void (*normalize)(const uint8_t* levels, const Normalization& rule, void* elements,
                    int64_t length);
  void (*denormalize)(const void* elements, const Normalization& rule, uint8_t* levels,
                      int64_t length);
};

/// Those of the best instruction set that the processor has.
const PixelKernels& pixel_kernels();

}  // namespace tiercel
