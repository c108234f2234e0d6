#include "image/scale.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace tiercel {
namespace {

// The consecutive source positions that make one target position. The weights add up to 1.
struct Taps {
  int64_t first;
  std::vector<float> weights;
};

std::vector<Taps> make_taps(int64_t source_length, int64_t target_length) {
  const double step = static_cast<double>(source_length) / static_cast<double>(target_length);
  const double radius = std::max(step, 1.0);
  std::vector<Taps> all(target_length);
  for (int64_t target = 0; target < target_length; ++target) {
    const double centre = (static_cast<double>(target) + 0.5) * step - 0.5;
    const auto first = static_cast<int64_t>(std::floor(centre - radius)) + 1;
    const auto end = static_cast<int64_t>(std::ceil(centre + radius));
    Taps& taps = all[target];
    taps.first = std::max<int64_t>(first, 0);
    for (int64_t source = taps.first; source < std::min(end, source_length); ++source) {
      const double distance = std::abs(static_cast<double>(source) - centre);
      taps.weights.push_back(static_cast<float>(1 - distance / radius));
    }
    const double total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
    for (float& weight : taps.weights) {
      weight = static_cast<float>(weight / total);
    }
  }
  return all;
}

void blend_rows(const uint8_t* top_row, int64_t stride, const Taps& taps, std::span<float> blend) {
  std::fill(blend.begin(), blend.end(), 0.0F);
  for (int64_t tap = 0; tap < std::ssize(taps.weights); ++tap) {
    const uint8_t* row = top_row + (taps.first + tap) * stride;
    const float weight = taps.weights[tap];
    for (size_t index = 0; index < blend.size(); ++index) {
      blend[index] += weight * static_cast<float>(row[index]);
    }
  }
}

uint8_t blend_columns(const float* left_column, int64_t stride, const Taps& taps) {
  float sum = 0;
  for (int64_t tap = 0; tap < std::ssize(taps.weights); ++tap) {
    sum += taps.weights[tap] * left_column[(taps.first + tap) * stride];
  }
  return static_cast<uint8_t>(std::min(sum + 0.5F, 255.0F));
}

}  // namespace

Picture scale(const Picture& picture, const Region& region, int64_t width, int64_t height) {
  const int64_t channels = channel_count(picture.order());
  const int64_t stride = picture.width() * channels;
  const uint8_t* corner = &picture.pixels()[region.top * stride + region.left * channels];
  const std::vector<Taps> columns = make_taps(region.width, width);

  std::vector<uint8_t> pixels;
  pixels.reserve(width * height * channels);
  std::vector<float> blend(region.width * channels);
  for (const Taps& row : make_taps(region.height, height)) {
    blend_rows(corner, stride, row, blend);
    for (const Taps& column : columns) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        pixels.push_back(blend_columns(&blend[channel], channels, column));
      }
    }
  }
  return {picture.order(), width, height, std::move(pixels)};
}

}  // namespace tiercel
