// A tensor to pictures: each batch entry becomes levels, which are then stretched over its picture.
#include "base/error.h"
#include "image/conversion.h"

namespace tiercel {
namespace {

Picture blank_entry(const PictureAxes& axes) {
  return Picture::zeros(axes.channels == 1 ? PixelFormat::kGray : PixelFormat::kRgb, axes.width,
                        axes.height);
}

}  // namespace

void check_output(const std::vector<Picture>& pictures, const PictureOptions& options) {
  require(!options.region && !options.fit && options.fill == PictureOptions().fill,
          "expected no region, fit or fill for an output, which is stretched over its picture");
  for (const Picture& picture : pictures) {
    require(!picture.is_read_only(), "expected a writable picture, found a read-only one");
  }
}

TensorToPictures::TensorToPictures(const Tensor& tensor, const std::vector<Picture>& pictures,
                                   const PictureOptions& options)
    : shape_(tensor.shape()),
      options_(complete_options(type_of(tensor), options)),
      axes_(picture_axes(type_of(tensor), *options_.layout)),
      levels_(blank_entry(axes_)),
      tensor_rows_(tensor.dtype(), axes_, options_),
      row_(axes_.width) {
  check_output(pictures, options);
  check_batch(axes_, std::ssize(pictures));
  copies_.reserve(pictures.size());
  for (const Picture& picture : pictures) {
    copies_.emplace_back(levels_, picture);
  }
}

void TensorToPictures::run(const Tensor& tensor) {
  for (int64_t entry = 0; entry < axes_.batch; ++entry) {
    for (int64_t y = 0; y < axes_.height; ++y) {
      uint8_t* row = &levels_.mutable_pixels()[row_offset(levels_, y)];
      if (axes_.channels == 1) {
        tensor_rows_.read(tensor.data(), entry, y, {row});
      } else {
        tensor_rows_.read(tensor.data(), entry, y, row_.planes());
        pixel_kernels().merge(row_.planes(), 3, row, axes_.width);
      }
    }
    copies_[entry].run();
  }
}

std::vector<Picture> to_pictures(const Tensor& tensor, const PictureOptions& options) {
  const TypeInfo type = type_of(tensor);
  const PictureAxes axes = picture_axes(type, *complete_options(type, options).layout);
  std::vector<Picture> pictures;
  while (std::ssize(pictures) < axes.batch) {
    pictures.push_back(blank_entry(axes));
  }
  fill_pictures(pictures, tensor, options);
  return pictures;
}

void fill_pictures(const std::vector<Picture>& pictures, const Tensor& tensor,
                   const PictureOptions& options) {
  TensorToPictures(tensor, pictures, options).run(tensor);
}

}  // namespace tiercel
