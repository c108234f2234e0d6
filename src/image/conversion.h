// Conversions between pictures and tensors that are planned once and then run with no allocation.
#pragma once

#include <vector>

#include "image/geometry.h"
#include "image/pixel_kernels.h"
#include "image/rows.h"
#include "tiercel/picture.h"

namespace tiercel {

/// The type that a model would declare for exactly this tensor.
TypeInfo type_of(const Tensor& tensor);

/// `options` with nothing left unset that has a default. Throws unless they suit `type`.
PictureOptions complete_options(const TypeInfo& type, const PictureOptions& options);

/// Moves rows of levels into and out of a tensor of fixed sizes.
class TensorRows {
 public:
  /// `options` must be complete.
  TensorRows(DType dtype, const PictureAxes& axes, const PictureOptions& options);

  /// A gray tensor uses the first plane alone.
  void write(const Planes& rgb, int64_t entry, int64_t y, void* elements);
  void read(const void* elements, int64_t entry, int64_t y, const Planes& rgb);

 private:
  int64_t byte_offset(int64_t entry, int64_t channel, int64_t y) const;

  const PixelKernels* kernels_ = &pixel_kernels();
  PictureAxes axes_;
  bool is_blue_first_;
  std::array<Normalization, 3> rules_;  ///< One for each plane, or the first for whole pixels.
  std::vector<uint8_t> interleaved_;    ///< Empty unless a tensor's row holds all three channels.
};

class PicturesToTensor {
 public:
  /// Throws unless the pictures and the options suit `type`.
  PicturesToTensor(const std::vector<Picture>& pictures, const TypeInfo& type,
                   const PictureOptions& options);

  Shape shape() const;

  /// `tensor` must have the type's elements and `shape()`.
  void run(const Tensor& tensor);

 private:
  struct Entry {
    RowReader reader;
    PictureRegion target;
  };

  void convert(int64_t index, void* elements);

  PictureOptions options_;
  PictureAxes axes_;
  TensorRows tensor_rows_;
  PlaneRows row_;
  PlaneRows bar_;  ///< A whole row of the letterbox's fill.
  std::vector<Entry> entries_;
};

class TensorToPictures {
 public:
  /// Throws unless the pictures and the options suit `tensor`.
  TensorToPictures(const Tensor& tensor, const std::vector<Picture>& pictures,
                   const PictureOptions& options);

  /// Whether `run` may be given this tensor, which has the first one's elements.
  bool accepts(const Tensor& tensor) const { return tensor.shape() == shape_; }

  void run(const Tensor& tensor);

 private:
  Shape shape_;
  PictureOptions options_;
  PictureAxes axes_;
  Picture levels_;  ///< One batch entry, at the tensor's size.
  TensorRows tensor_rows_;
  PlaneRows row_;
  std::vector<PictureCopy> copies_;
};

/// Throws if a picture is read-only, or if an option is one for inputs.
void check_output(const std::vector<Picture>& pictures, const PictureOptions& options);

}  // namespace tiercel
