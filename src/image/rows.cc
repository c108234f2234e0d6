#include "image/rows.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/integer.h"
#include "image/geometry.h"

namespace tiercel {
namespace {

bool is_blue_first(PixelFormat format) {
  return format == PixelFormat::kBgra || format == PixelFormat::kBgr;
}

/// One of BT.601's Y, U and V: 16 bits of fraction for each colour, and the level of black.
struct VideoChannel {
  std::array<int32_t, 3> weights;
  int32_t black;

  /// `sums` are those of 2^`shift` pixels.
  uint8_t level(const std::array<int32_t, 3>& sums, int shift) const {
    const int32_t product = weights[0] * sums[0] + weights[1] * sums[1] + weights[2] * sums[2];
    return static_cast<uint8_t>(black + ((product + (32768 << shift)) >> (16 + shift)));
  }
};

constexpr VideoChannel kLuma = {{16829, 33039, 6416}, 16};
constexpr VideoChannel kBlueDifference = {{-9714, -19070, 28784}, 128};
constexpr VideoChannel kRedDifference = {{28784, -24103, -4681}, 128};

void write_luma(const Planes rgb, uint8_t* luma, int64_t width) {
  for (int64_t x = 0; x < width; ++x) {
    luma[x] = kLuma.level({rgb[0][x], rgb[1][x], rgb[2][x]}, 0);
  }
}

void write_chroma(const Planes upper, const Planes lower, uint8_t* chroma, int64_t width) {
  for (int64_t x = 0; x < width; x += 2) {
    const int64_t next = std::min(x + 1, width - 1);
    const auto sum = [&](int colour) {
      return upper[colour][x] + upper[colour][next] + lower[colour][x] + lower[colour][next];
    };
    const std::array<int32_t, 3> sums = {sum(0), sum(1), sum(2)};
    chroma[x] = kBlueDifference.level(sums, 2);
    chroma[x + 1] = kRedDifference.level(sums, 2);
  }
}

uint8_t* mutable_row(const Picture& picture, int64_t y) {
  return &picture.mutable_pixels()[row_offset(picture, y)];
}

}  // namespace

Taps::Taps(int64_t source_length, int64_t target_length, int64_t multiple)
    : first(target_length), count(target_length) {
  const double step = static_cast<double>(source_length) / static_cast<double>(target_length);
  const double radius = std::max(step, 1.0);
  const auto centre = [&](int64_t target) {
    return (static_cast<double>(target) + 0.5) * step - 0.5;
  };
  for (int64_t target = 0; target < target_length; ++target) {
    first[target] = std::max(static_cast<int32_t>(std::floor(centre(target) - radius)) + 1, 0);
    const auto end = static_cast<int64_t>(std::ceil(centre(target) + radius));
    count[target] = static_cast<int32_t>(std::min(end, source_length)) - first[target];
  }
  stride = round_up(std::ranges::max(count), multiple);
  weights.resize(target_length * stride);
  for (int64_t target = 0; target < target_length; ++target) {
    const auto height = [&](int32_t tap) {
      return radius - std::abs(first[target] + tap - centre(target));
    };
    double total = 0;
    for (int32_t tap = 0; tap < count[target]; ++tap) {
      total += height(tap);
    }
    for (int32_t tap = 0; tap < count[target]; ++tap) {
      weights[target * stride + tap] = static_cast<float>(height(tap) / total);
    }
  }
}

RowReader::RowReader(Picture picture, const PictureRegion& region, int64_t width, int64_t height)
    : picture_(std::move(picture)),
      region_(region),
      width_(width),
      channels_(picture_.format() == PixelFormat::kNv12 ? 4 : bytes_per_pixel(picture_.format())),
      is_scaled_(width != region.width || height != region.height) {
  if (is_scaled_) {
    rows_ = Taps(region.height, height, 1);
    columns_ = Taps(region.width, width, channels_ == 1 ? 4 : 2);
    tapped_rows_.resize(rows_.stride);
    // The last columns' weights of zero reach past the row.
    blend_.resize((region.width + columns_.stride) * channels_ + kRowSlack);
    scaled_.resize(width * channels_ + kRowSlack);
  }
  if (picture_.format() == PixelFormat::kNv12) {
    converted_.resize(rows_.stride * (region.width + 2));
    converted_rows_.resize(rows_.stride);
  }
}

void RowReader::read(int64_t y, const Planes& rgb) {
  if (y == 0) {
    std::ranges::fill(converted_rows_, -1);
  }
  const uint8_t* pixels = is_scaled_ ? scaled_row(y) : source_row(y);
  if (channels_ == 1) {
    for (uint8_t* plane : rgb) {
      std::copy_n(pixels, width_, plane);
    }
  } else {
    kernels_->split(pixels, channels_, is_blue_first(picture_.format()) ? reversed(rgb) : rgb,
                    width_);
  }
}

const uint8_t* RowReader::source_row(int64_t y) {
  const uint8_t* row = &picture_.pixels()[row_offset(picture_, region_.top + y)];
  if (converted_.empty()) {
    return row + region_.left * channels_;
  }
  // Two pixels share their chroma, so conversion begins at an even column.
  const int64_t extra = region_.left % 2;
  const int64_t slot = y % rows_.stride;
  uint32_t* pixels = &converted_[slot * (region_.width + 2)];
  if (std::exchange(converted_rows_[slot], y) != y) {
    const Picture chroma = picture_.chroma();
    const int64_t left = region_.left - extra;
    kernels_->nv12_to_rgba(row + left,
                           &chroma.pixels()[row_offset(chroma, (region_.top + y) / 2) + left],
                           pixels, region_.width + extra);
  }
  return reinterpret_cast<const uint8_t*>(pixels + extra);
}

const uint8_t* RowReader::scaled_row(int64_t y) {
  const std::span<const float> weights(&rows_.weights[y * rows_.stride], rows_.count[y]);
  for (int64_t tap = 0; tap < std::ssize(weights); ++tap) {
    tapped_rows_[tap] = source_row(rows_.first[y] + tap);
  }
  kernels_->blend_rows(tapped_rows_.data(), weights, blend_.data(), region_.width * channels_);
  kernels_->blend_columns(blend_.data(), channels_,
                          {columns_.first, columns_.weights.data(), columns_.stride},
                          scaled_.data());
  return scaled_.data();
}

PictureCopy::PictureCopy(const Picture& source, Picture target)
    : reader_(source, {0, 0, source.width(), source.height()}, target.width(), target.height()),
      target_(std::move(target)),
      is_source_gray_(source.format() == PixelFormat::kGray),
      rows_{PlaneRows(target_.width()), PlaneRows(target_.width())} {}

void PictureCopy::run() {
  const PixelFormat format = target_.format();
  if (format == PixelFormat::kNv12) {
    copy_to_nv12();
    return;
  }
  const PixelKernels& kernels = pixel_kernels();
  const Planes rgb = rows_[0].planes();
  for (int64_t y = 0; y < target_.height(); ++y) {
    reader_.read(y, rgb);
    uint8_t* row = mutable_row(target_, y);
    if (format != PixelFormat::kGray) {
      kernels.merge(is_blue_first(format) ? reversed(rgb) : rgb, bytes_per_pixel(format), row,
                    target_.width());
    } else if (is_source_gray_) {
      std::copy_n(rgb[0], target_.width(), row);
    } else {
      kernels.luminance(rgb, row, target_.width());
    }
  }
}

void PictureCopy::copy_to_nv12() {
  const Picture chroma = target_.chroma();
  for (int64_t y = 0; y < target_.height(); ++y) {
    const Planes rgb = rows_[y % 2].planes();
    reader_.read(y, rgb);
    write_luma(rgb, mutable_row(target_, y), target_.width());
    if (y % 2 == 1 || y == target_.height() - 1) {
      write_chroma(rows_[0].planes(), rgb, mutable_row(chroma, y / 2), target_.width());
    }
  }
}

}  // namespace tiercel
