// Each loop is written once over a vector tag, and takes the rest of a row one lane at a time.
#include "image/pixel_kernels.h"

#include <cstring>

#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/pixel_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Calls `step(tag, position)` until the positions from `begin` to `end` are covered.
template <class Lane, class Step>
HWY_INLINE void for_each_vector(int64_t begin, int64_t end, const Step& step) {
  constexpr int64_t kStep = hn::MaxLanes(hn::ScalableTag<Lane>());
  for (; begin + kStep <= end; begin += kStep) {
    step(hn::ScalableTag<Lane>(), begin);
  }
  for (; begin < end; ++begin) {
    step(hn::CappedTag<Lane, 1>(), begin);
  }
}

template <class Tag, class Bytes>
HWY_INLINE hn::Vec<Tag> widen(Tag tag, Bytes levels) {
  return hn::ConvertTo(tag, hn::PromoteTo(hn::RebindToSigned<Tag>(), levels));
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_levels(Tag tag, const uint8_t* levels) {
  return widen(tag, hn::LoadU(hn::Rebind<uint8_t, Tag>(), levels));
}

/// Drops the fraction and clamps. NaN gives 0.
template <class Tag>
HWY_INLINE auto truncate(Tag tag, hn::Vec<Tag> value) {
  const auto positive = hn::IfThenElseZero(hn::Gt(value, hn::Zero(tag)), value);
  return hn::ConvertTo(hn::RebindToSigned<Tag>(), hn::Min(positive, hn::Set(tag, 255)));
}

template <class Tag>
HWY_INLINE void store_levels(Tag tag, hn::Vec<Tag> value, uint8_t* levels) {
  const hn::Rebind<uint8_t, Tag> bytes;
  hn::StoreU(hn::DemoteTo(bytes, truncate(tag, value)), bytes, levels);
}

// Without F16C, Highway's own conversions of float16 truncate and lose infinities.
template <class Tag>
HWY_INLINE void store_halves(Tag tag, hn::Vec<Tag> value, uint16_t* halves) {
  const hn::RebindToSigned<Tag> integers;
  const auto magnitude = hn::Min(hn::Abs(value), hn::Set(tag, 65536));
  const auto bits = hn::BitCast(integers, magnitude);
  const auto odd = hn::And(hn::ShiftRight<13>(bits), hn::Set(integers, 1));
  const auto rebiased = hn::Sub(bits, hn::Set(integers, (112 << 23) - 0xFFF));
  const auto normal = hn::ShiftRight<13>(hn::Add(rebiased, odd));
  // The last place of 0.5 is worth the smallest float16, so the sum is rounded for us.
  const auto half = hn::Set(tag, 0.5F);
  const auto subnormal =
      hn::Sub(hn::BitCast(integers, hn::Add(magnitude, half)), hn::BitCast(integers, half));
  const auto sign =
      hn::And(hn::ShiftRight<16>(hn::BitCast(integers, value)), hn::Set(integers, 0x8000));
  const auto chosen = hn::IfThenElse(hn::Lt(bits, hn::Set(integers, 113 << 23)), subnormal, normal);
  const hn::Rebind<uint16_t, Tag> narrow;
  hn::StoreU(hn::DemoteTo(narrow, hn::Or(chosen, sign)), narrow, halves);
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_halves(Tag tag, const uint16_t* halves) {
  const hn::RebindToSigned<Tag> integers;
  const auto bits = hn::PromoteTo(integers, hn::LoadU(hn::Rebind<uint16_t, Tag>(), halves));
  const auto magnitude = hn::And(bits, hn::Set(integers, 0x7FFF));
  const auto finite =
      hn::Mul(hn::BitCast(tag, hn::ShiftLeft<13>(magnitude)), hn::Set(tag, 0x1p112F));
  const auto infinite = hn::IfThenElseZero(hn::Gt(magnitude, hn::Set(integers, 0x7BFF)),
                                           hn::Set(integers, 0x7F800000));
  const auto value = hn::Or(finite, hn::BitCast(tag, infinite));
  return hn::IfThenElse(hn::RebindMask(tag, hn::Eq(bits, magnitude)), value, hn::Neg(value));
}

void blend_rows(const uint8_t* const* rows, std::span<const float> weights, float* blend,
                int64_t length) {
  const hn::ScalableTag<float> full;
  constexpr int64_t kStep = hn::MaxLanes(full);
  constexpr int64_t kSums = 8;
  int64_t start = 0;
  for (; start + kSums * kStep <= length; start += kSums * kStep) {
    hn::Vec<decltype(full)> sums[kSums];
#pragma GCC unroll 8
    for (auto& sum : sums) {
      sum = hn::Zero(full);
    }
    for (size_t tap = 0; tap < weights.size(); ++tap) {
      const uint8_t* row = rows[tap] + start;
      const auto weight = hn::Set(full, weights[tap]);
#pragma GCC unroll 8
      for (int64_t i = 0; i < kSums; ++i) {
        sums[i] = hn::MulAdd(load_levels(full, row + i * kStep), weight, sums[i]);
      }
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSums; ++i) {
      hn::StoreU(sums[i], full, blend + start + i * kStep);
    }
  }
  for_each_vector<float>(start, length, [=](auto tag, int64_t x) HWY_ATTR {
    auto sum = hn::Zero(tag);
    for (size_t tap = 0; tap < weights.size(); ++tap) {
      sum = hn::MulAdd(load_levels(tag, rows[tap] + x), hn::Set(tag, weights[tap]), sum);
    }
    hn::StoreU(sum, tag, blend + x);
  });
}

using Quad = hn::CappedTag<float, 4>;
constexpr int64_t kQuadLanes = hn::MaxLanes(Quad());

/// A vector holds neighbouring taps.
void blend_gray_columns(const float* blend, const ColumnTaps taps, uint8_t* pixels) {
  const Quad tag;
  const float* weights = taps.weights;
  for (const int32_t first : taps.first) {
    auto sum = hn::Zero(tag);
    for (int64_t tap = 0; tap < taps.count; tap += kQuadLanes) {
      sum = hn::MulAdd(hn::LoadU(tag, blend + first + tap), hn::LoadU(tag, weights + tap), sum);
    }
    const float level = hn::GetLane(hn::SumOfLanes(tag, sum)) + 0.5F;
    *pixels++ = static_cast<uint8_t>(HWY_MIN(level, 255.0F));
    weights += taps.count;
  }
}

/// A vector holds one pixel. With three channels, the next pixel overwrites its last lane.
template <int64_t kChannels>
void blend_colour_columns(const float* blend, const ColumnTaps taps, uint8_t* pixels) {
  const Quad tag;
  const float* weights = taps.weights;
  for (const int32_t first : taps.first) {
    for (int64_t channel = 0; channel < kChannels; channel += kQuadLanes) {
      const float* source = blend + first * kChannels + channel;
      auto even = hn::Set(tag, 0.5F);
      auto odd = hn::Zero(tag);
      for (int64_t tap = 0; tap < taps.count; tap += 2, source += 2 * kChannels) {
        even = hn::MulAdd(hn::LoadU(tag, source), hn::Set(tag, weights[tap]), even);
        odd = hn::MulAdd(hn::LoadU(tag, source + kChannels), hn::Set(tag, weights[tap + 1]), odd);
      }
      store_levels(tag, hn::Add(even, odd), pixels + channel);
    }
    pixels += kChannels;
    weights += taps.count;
  }
}

void blend_columns(const float* blend, int64_t channels, const ColumnTaps& taps, uint8_t* pixels) {
  if (channels == 1) {
    blend_gray_columns(blend, taps, pixels);
  } else if (channels == 3) {
    blend_colour_columns<3>(blend, taps, pixels);
  } else {
    blend_colour_columns<4>(blend, taps, pixels);
  }
}

void split(const uint8_t* pixels, int64_t channels, const Planes& planes, int64_t width) {
  for_each_vector<uint8_t>(0, width, [=](auto tag, int64_t x) HWY_ATTR {
    hn::Vec<decltype(tag)> levels[4];
    if (channels == 3) {
      hn::LoadInterleaved3(tag, pixels + 3 * x, levels[0], levels[1], levels[2]);
    } else {
      hn::LoadInterleaved4(tag, pixels + 4 * x, levels[0], levels[1], levels[2], levels[3]);
    }
    hn::StoreU(levels[0], tag, planes[0] + x);
    hn::StoreU(levels[1], tag, planes[1] + x);
    hn::StoreU(levels[2], tag, planes[2] + x);
  });
}

void merge(const Planes& planes, int64_t channels, uint8_t* pixels, int64_t width) {
  for_each_vector<uint8_t>(0, width, [=](auto tag, int64_t x) HWY_ATTR {
    const auto first = hn::LoadU(tag, planes[0] + x);
    const auto second = hn::LoadU(tag, planes[1] + x);
    const auto third = hn::LoadU(tag, planes[2] + x);
    if (channels == 3) {
      hn::StoreInterleaved3(first, second, third, tag, pixels + 3 * x);
    } else {
      hn::StoreInterleaved4(first, second, third, hn::Set(tag, 255), tag, pixels + 4 * x);
    }
  });
}

// A fused multiply-add would round otherwise, and truncation turns that into a whole level.
void luminance(const Planes& rgb, uint8_t* gray, int64_t width) {
  for_each_vector<float>(0, width, [=](auto tag, int64_t x) HWY_ATTR {
    const auto red = hn::Mul(load_levels(tag, rgb[0] + x), hn::Set(tag, 0.2126F));
    const auto green = hn::Mul(load_levels(tag, rgb[1] + x), hn::Set(tag, 0.7152F));
    const auto blue = hn::Mul(load_levels(tag, rgb[2] + x), hn::Set(tag, 0.0722F));
    store_levels(tag, hn::Add(hn::Add(red, green), blue), gray + x);
  });
}

/// A lane holds two pixels that share their chroma. The numbers have 16 bits of fraction.
template <class Tag>
HWY_INLINE void convert_nv12_pairs(Tag tag, const uint8_t* luma, const uint8_t* chroma,
                                   uint32_t* pixels) {
  const hn::Rebind<uint8_t, Tag> bytes;
  const hn::RebindToUnsigned<Tag> words;
  hn::Vec<decltype(bytes)> levels[4];
  hn::LoadInterleaved2(bytes, luma, levels[0], levels[1]);
  hn::LoadInterleaved2(bytes, chroma, levels[2], levels[3]);
  const auto scaled = [&](auto level, int32_t zero, double factor) HWY_ATTR {
    return hn::Mul(hn::Sub(hn::PromoteTo(tag, level), hn::Set(tag, zero)),
                   hn::Set(tag, static_cast<int32_t>(factor * 65536)));
  };
  const auto red = scaled(levels[3], 128, 1.596027);
  const auto green = hn::Add(scaled(levels[2], 128, -0.391762), scaled(levels[3], 128, -0.812968));
  const auto blue = scaled(levels[2], 128, 2.017232);
  const auto to_pixel = [&](auto luma_level) HWY_ATTR {
    const auto base = hn::Add(scaled(luma_level, 16, 1.164384), hn::Set(tag, 32768));
    const auto channel = [&](auto difference) HWY_ATTR {
      const auto level = hn::ShiftRight<16>(hn::Add(base, difference));
      return hn::BitCast(words, hn::Min(hn::Max(level, hn::Zero(tag)), hn::Set(tag, 255)));
    };
    return hn::Or(hn::Or(channel(red), hn::ShiftLeft<8>(channel(green))),
                  hn::ShiftLeft<16>(channel(blue)));
  };
  hn::StoreInterleaved2(to_pixel(levels[0]), to_pixel(levels[1]), words, pixels);
}

void nv12_to_rgba(const uint8_t* luma, const uint8_t* chroma, uint32_t* pixels, int64_t width) {
  for_each_vector<int32_t>(0, width / 2, [=](auto tag, int64_t pair) HWY_ATTR {
    convert_nv12_pairs(tag, luma + 2 * pair, chroma + 2 * pair, pixels + 2 * pair);
  });
  if (width % 2 != 0) {
    const int64_t last = width - 1;
    const std::array<uint8_t, 2> doubled = {luma[last], luma[last]};
    convert_nv12_pairs(hn::CappedTag<int32_t, 1>(), doubled.data(), chroma + last, pixels + last);
  }
}

void normalize(const uint8_t* levels, const Normalization& rule, void* elements, int64_t length) {
  if (rule.dtype == DType::kUint8) {
    std::memcpy(elements, levels, length);
    return;
  }
  for_each_vector<float>(0, length, [=, &rule](auto tag, int64_t x) HWY_ATTR {
    auto value = load_levels(tag, levels + x);
    if (!rule.is_identity) {
      const size_t phase = static_cast<size_t>(x) % Normalization::kPeriod;
      value = hn::Add(hn::Div(value, hn::Set(tag, rule.divisor)), hn::Set(tag, rule.offset));
      value = hn::Div(hn::Sub(value, hn::LoadU(tag, &rule.mean[phase])),
                      hn::LoadU(tag, &rule.deviation[phase]));
    }
    if (rule.dtype == DType::kFloat32) {
      hn::StoreU(value, tag, static_cast<float*>(elements) + x);
    } else {
      store_halves(tag, value, static_cast<uint16_t*>(elements) + x);
    }
  });
}

void denormalize(const void* elements, const Normalization& rule, uint8_t* levels, int64_t length) {
  if (rule.dtype == DType::kUint8) {
    std::memcpy(levels, elements, length);
    return;
  }
  for_each_vector<float>(0, length, [=, &rule](auto tag, int64_t x) HWY_ATTR {
    auto value = rule.dtype == DType::kFloat32
                     ? hn::LoadU(tag, static_cast<const float*>(elements) + x)
                     : load_halves(tag, static_cast<const uint16_t*>(elements) + x);
    if (!rule.is_identity) {
      const size_t phase = static_cast<size_t>(x) % Normalization::kPeriod;
      value = hn::Add(hn::Mul(value, hn::LoadU(tag, &rule.deviation[phase])),
                      hn::LoadU(tag, &rule.mean[phase]));
      value = hn::Mul(hn::Sub(value, hn::Set(tag, rule.offset)), hn::Set(tag, rule.divisor));
    }
    store_levels(tag, hn::Add(value, hn::Set(tag, 0.5F)), levels + x);
  });
}

}  // namespace

const PixelKernels* pixel_kernel_table() {
  static constexpr PixelKernels kTable = {blend_rows, blend_columns, split,     merge,
                                          luminance,  nv12_to_rgba,  normalize, denormalize};
  return &kTable;
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {

HWY_EXPORT(pixel_kernel_table);

const PixelKernels& pixel_kernels() { return *HWY_DYNAMIC_DISPATCH(pixel_kernel_table)(); }

}  // namespace tiercel
#endif
