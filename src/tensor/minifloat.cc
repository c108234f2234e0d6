#include "tensor/minifloat.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/float_mode.h"

namespace tiercel {
namespace {

/// What the patterns above the largest number, or that of minus zero, stand for.
enum class Specials { kNone, kNan, kInfinityAndNan, kNanForMinusZero };

struct Format {
  DType dtype;
  int mantissa_bits;
  int bias;
  uint32_t sign;
  uint32_t largest;
  Specials specials;
};

constexpr auto kFormats = std::to_array<Format>({
    {DType::kFloat8E4M3FN, 3, 7, 0x80, 0x7E, Specials::kNan},
    {DType::kFloat8E4M3FNUZ, 3, 8, 0x80, 0x7F, Specials::kNanForMinusZero},
    {DType::kFloat8E5M2, 2, 15, 0x80, 0x7B, Specials::kInfinityAndNan},
    {DType::kFloat8E5M2FNUZ, 2, 16, 0x80, 0x7F, Specials::kNanForMinusZero},
    {DType::kFloat4E2M1, 1, 1, 0x08, 0x07, Specials::kNone},
});

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Float8E8M0 is a power of two and nothing else, so it has no Format.
constexpr int kPowerBias = 127;
constexpr uint8_t kPowerNan = 0xFF;

/// `kFormats.size()` for the power of two.
size_t format_index(DType dtype) {
  return std::find_if(kFormats.begin(), kFormats.end(),
                      [&](const Format& format) { return format.dtype == dtype; }) -
         kFormats.begin();
}

float decode(const Format& format, uint32_t pattern) {
  const uint32_t magnitude = pattern & (format.sign - 1);
  const uint32_t unit = 1U << format.mantissa_bits;
  const auto exponent = static_cast<int>(magnitude / unit);
  float value = std::ldexp(static_cast<float>(magnitude % unit + (exponent > 0 ? unit : 0)),
                           std::max(exponent, 1) - format.bias - format.mantissa_bits);
  if (format.specials == Specials::kNanForMinusZero && pattern == format.sign) {
    return kNan;
  }
  if (magnitude > format.largest) {
    const bool infinite =
        format.specials == Specials::kInfinityAndNan && magnitude == format.largest + 1;
    value = infinite ? std::numeric_limits<float>::infinity() : kNan;
  }
  return (pattern & format.sign) != 0 ? -value : value;
}

uint32_t encode(const Format& format, float value, bool saturate) {
  const uint32_t sign = std::signbit(value) ? format.sign : 0;
  const bool has_minus_zero = format.specials != Specials::kNanForMinusZero;
  if (std::isnan(value)) {
    if (format.specials == Specials::kNone) {
      return sign ^ format.sign;  // There is no NaN; ONNX's test data has this zero for it.
    }
    return has_minus_zero ? sign | 0x7F : format.sign;
  }
  const auto bits = std::bit_cast<uint32_t>(std::fabs(value));
  const uint32_t rebias = static_cast<uint32_t>(127 - format.bias) << 23;
  const int dropped = 23 - format.mantissa_bits;
  uint32_t magnitude = 0;
  if (bits >= rebias + (1U << 23)) {
    magnitude = shift_rounded(bits - rebias, dropped);
  } else {
    // Floats near this one lie as far apart as the format's subnormals, so the sum rounds for us.
    const uint32_t anchor = rebias + (static_cast<uint32_t>(dropped + 1) << 23);
    magnitude = std::bit_cast<uint32_t>(std::fabs(value) + std::bit_cast<float>(anchor)) - anchor;
  }
  if (magnitude > format.largest) {
    // One past the largest is infinity or NaN, or carries into the sign, which alone is NaN.
    magnitude = format.largest + (saturate || format.specials == Specials::kNone ? 0 : 1);
  }
  return magnitude == 0 && !has_minus_zero ? 0 : sign | magnitude;
}

uint8_t encode_power(float value, CastMode mode) {
  if (std::isnan(value)) {
    return kPowerNan;
  }
  const float magnitude = std::fabs(value);
  constexpr float kSmallest = 0x1p-127F;
  if (magnitude < kSmallest || magnitude > 0x1p127F) {
    const uint8_t nearest = magnitude < kSmallest ? 0 : kPowerNan - 1;
    return mode.saturate ? nearest : kPowerNan;
  }
  int exponent = 0;
  const float fraction = 2 * std::frexp(magnitude, &exponent);
  const bool rounds_up = (mode.rounding == CastMode::Rounding::kUp && fraction > 1) ||
                         (mode.rounding == CastMode::Rounding::kNearest && fraction >= 1.5F);
  return static_cast<uint8_t>(exponent - 1 + kPowerBias + (rounds_up ? 1 : 0));
}

}  // namespace

const std::array<float, 256>& minifloat_values(DType dtype) {
  static const auto tables = [] {
    // The smallest power of two is a denormal.
    const FloatModeScope mode(FloatMode::kStandard);
    std::array<std::array<float, 256>, kFormats.size() + 1> values{};
    for (int pattern = 0; pattern < 256; ++pattern) {
      for (size_t index = 0; index < kFormats.size(); ++index) {
        values[index][pattern] = decode(kFormats[index], pattern);
      }
      values.back()[pattern] = pattern == kPowerNan ? kNan : std::ldexp(1.0F, pattern - kPowerBias);
    }
    return values;
  }();
  return tables[format_index(dtype)];
}

void encode_minifloats(const float* values, DType dtype, uint8_t* patterns, int64_t count,
                       CastMode mode) {
  const size_t index = format_index(dtype);
  for (int64_t i = 0; i < count; ++i) {
    patterns[i] = index == kFormats.size() ? encode_power(values[i], mode)
                                           : encode(kFormats[index], values[i], mode.saturate);
  }
}

}  // namespace tiercel
