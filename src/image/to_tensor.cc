// Pictures to a tensor: each row is scaled, reordered and normalised while it is in the cache.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "image/conversion.h"

namespace tiercel {
namespace {

/// Throws unless all pictures give the tensor the same sizes.
PictureAxes batch_axes(const std::vector<Picture>& pictures, const TypeInfo& type,
                       const PictureOptions& options) {
  const PictureAxes declared = picture_axes(type, *options.layout);
  check_batch(declared, std::ssize(pictures));
  const PictureAxes first = fix_free_sizes(declared, pictures[0], options);
  for (const Picture& picture : pictures) {
    const PictureAxes axes = fix_free_sizes(declared, picture, options);
    require(axes.width == first.width && axes.height == first.height,
            "expected pictures of one size where the model leaves it free, found {}x{} and {}x{}",
            pictures[0].width(), pictures[0].height(), picture.width(), picture.height());
  }
  return {std::ssize(pictures), channel_count(*options.order), first.height, first.width};
}

void paint(const Planes& planes, int64_t width, const PictureOptions& options) {
  std::array<uint8_t, 3> fill = options.fill;
  if (options.order == ChannelOrder::kGray) {
    // Rounded, so that a neutral fill keeps its level.
    fill.fill(std::lround(0.2126 * fill[0] + 0.7152 * fill[1] + 0.0722 * fill[2]));
  }
  for (size_t colour = 0; colour < fill.size(); ++colour) {
    std::fill_n(planes[colour], width, fill[colour]);
  }
}

}  // namespace

PicturesToTensor::PicturesToTensor(const std::vector<Picture>& pictures, const TypeInfo& type,
                                   const PictureOptions& options)
    : options_(complete_options(type, options)),
      axes_(batch_axes(pictures, type, options_)),
      tensor_rows_(type.dtype, axes_, options_),
      row_(axes_.width),
      bar_(axes_.width) {
  paint(bar_.planes(), axes_.width, options_);
  entries_.reserve(pictures.size());
  for (const Picture& picture : pictures) {
    const auto [source, target] = place(picture, axes_, options_);
    entries_.push_back({RowReader(picture, source, target.width, target.height), target});
  }
}

Shape PicturesToTensor::shape() const {
  if (options_.layout == PictureLayout::kNhwc) {
    return {axes_.batch, axes_.height, axes_.width, axes_.channels};
  }
  return {axes_.batch, axes_.channels, axes_.height, axes_.width};
}

void PicturesToTensor::run(const Tensor& tensor) {
  void* elements = tensor.mutable_data();
  for (int64_t index = 0; index < axes_.batch; ++index) {
    convert(index, elements);
  }
}

void PicturesToTensor::convert(int64_t index, void* elements) {
  auto& [reader, target] = entries_[index];
  paint(row_.planes(), axes_.width, options_);
  const Planes inside = row_.planes(target.left);
  for (int64_t y = 0; y < axes_.height; ++y) {
    if (y < target.top || y >= target.top + target.height) {
      tensor_rows_.write(bar_.planes(), index, y, elements);
      continue;
    }
    reader.read(y - target.top, inside);
    if (axes_.channels == 1) {
      // As in Windows ML, a gray picture goes through the formula too.
      pixel_kernels().luminance(inside, inside[0], target.width);
    }
    tensor_rows_.write(row_.planes(), index, y, elements);
  }
}

Tensor to_tensor(const Picture& picture, const ValueInfo& input, const PictureOptions& options) {
  return to_tensor(std::vector{picture}, input, options);
}

Tensor to_tensor(const std::vector<Picture>& pictures, const ValueInfo& input,
                 const PictureOptions& options) {
  try {
    PicturesToTensor conversion(pictures, input.type, options);
    Tensor tensor = Tensor::allocate(input.type.dtype, conversion.shape());
    conversion.run(tensor);
    return tensor;
  } catch (const Error& error) {
    rethrow_in(fmt::format("input '{}'", input.name), error);
  }
}

void fill_tensor(const Tensor& tensor, const std::vector<Picture>& pictures,
                 const PictureOptions& options) {
  PicturesToTensor(pictures, type_of(tensor), options).run(tensor);
}

PicturePlacement place_picture(const Picture& picture, const ValueInfo& input,
                               const PictureOptions& options) {
  try {
    const PictureOptions complete = complete_options(input.type, options);
    const PictureAxes declared = picture_axes(input.type, *complete.layout);
    return place(picture, fix_free_sizes(declared, picture, complete), complete);
  } catch (const Error& error) {
    rethrow_in(fmt::format("input '{}'", input.name), error);
  }
}

}  // namespace tiercel
