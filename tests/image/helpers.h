// What the picture tests share: declared inputs, noise, and contents that are easy to compare.
#pragma once

#include <gmock/gmock.h>

#include <random>
#include <string>
#include <vector>

#include "tiercel/error.h"
#include "tiercel/picture.h"

namespace tiercel {

inline ValueInfo input_of(const Shape& shape, DType dtype = DType::kFloat32) {
  std::vector<Dimension> dimensions;
  for (const int64_t size : shape) {
    dimensions.push_back({size, ""});
  }
  return {"x", {ValueKind::kTensor, dtype, dimensions, nullptr, "IMAGE"}};
}

inline std::vector<float> floats_of(const Tensor& tensor) {
  const Tensor floats = tensor.to(DType::kFloat32);
  return {floats.span<float>().begin(), floats.span<float>().end()};
}

inline std::vector<uint8_t> bytes_of(const Picture& picture) {
  return {picture.pixels().begin(), picture.pixels().end()};
}

inline void fill_with_noise(const Picture& picture, unsigned seed) {
  std::mt19937 random(seed);
  for (uint8_t& level : picture.mutable_pixels()) {
    level = random() % 256;
  }
  if (picture.format() == PixelFormat::kNv12) {
    fill_with_noise(picture.chroma(), seed + 1);
  }
}

inline Picture noise(PixelFormat format, int64_t width, int64_t height) {
  Picture picture = Picture::zeros(format, width, height);
  fill_with_noise(picture, 1);
  return picture;
}

inline auto is_refused_with(const std::string& words) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(words));
}

}  // namespace tiercel
