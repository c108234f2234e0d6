// Reading a picture row by row at another size, and writing rows into a picture of any format.
#pragma once

#include <cstdint>
#include <vector>

#include "image/pixel_kernels.h"
#include "tiercel/picture.h"

namespace tiercel {

/// Scratch memory for one row of red, of green and of blue.
class PlaneRows {
 public:
  explicit PlaneRows(int64_t width) : width_(width), levels_(3 * width) {}

  /// From column `left`.
  Planes planes(int64_t left = 0) {
    return {&levels_[left], &levels_[width_ + left], &levels_[2 * width_ + left]};
  }

 private:
  int64_t width_;
  std::vector<uint8_t> levels_;
};

/// Blue first, or the reverse.
inline Planes reversed(const Planes& planes) { return {planes[2], planes[1], planes[0]}; }

/// For each target position, the consecutive source positions that make it, under a triangle
/// filter that is widened when shrinking so that every source position counts.
struct Taps {
  Taps() = default;
  /// `stride` becomes a multiple of `multiple`.
  Taps(int64_t source_length, int64_t target_length, int64_t multiple);

  std::vector<int32_t> first;
  std::vector<int32_t> count;
  /// `stride` for each target position: `count` that add up to 1, then zeros.
  std::vector<float> weights;
  int64_t stride = 1;
};

/// Gives a region of a picture at another size. A region that already has the size is exact. All
/// memory is allocated at the start, and the pixels are looked at only when a row is read.
class RowReader {
 public:
  /// `region` must lie inside the picture.
  RowReader(Picture picture, const PictureRegion& region, int64_t width, int64_t height);

  /// Writes row `y` as red, green and blue. Each pass over the picture must begin with row 0.
  void read(int64_t y, const Planes& rgb);

 private:
  const uint8_t* source_row(int64_t y);
  const uint8_t* scaled_row(int64_t y);

  const PixelKernels* kernels_ = &pixel_kernels();
  Picture picture_;
  PictureRegion region_;
  int64_t width_;
  int64_t channels_;
  bool is_scaled_;

  Taps rows_;
  Taps columns_;
  std::vector<const uint8_t*> tapped_rows_;
  std::vector<float> blend_;
  std::vector<uint8_t> scaled_;

  /// NV12 is turned into RGBA first. Row y is kept in slot y % `rows_.stride`.
  std::vector<uint32_t> converted_;
  std::vector<int64_t> converted_rows_;
};

/// Stretches one picture over another, as often as asked. The two must not share memory.
class PictureCopy {
 public:
  PictureCopy(const Picture& source, Picture target);

  void run();

 private:
  void copy_to_nv12();

  RowReader reader_;
  Picture target_;
  bool is_source_gray_;
  std::array<PlaneRows, 2> rows_;
};

}  // namespace tiercel
