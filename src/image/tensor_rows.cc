// Where a row of pixels lies in a tensor, and which numbers its levels become.
#include "image/conversion.h"

namespace tiercel {
namespace {

/// Element i of a row has the colour `colours[i % 3]`: red (0), green (1) or blue (2).
Normalization make_rule(DType dtype, const PictureOptions& options,
                        const std::array<int64_t, 3>& colours) {
  Normalization rule{.dtype = dtype, .is_identity = options.range == PixelRange::kZeroTo255};
  if (options.range == PixelRange::kZeroToOne) {
    rule.divisor = 255;
  } else if (options.range == PixelRange::kMinusOneToOne) {
    rule.divisor = 127.5F;
    rule.offset = -1;
  } else if (options.range == PixelRange::kSixteenTo235) {
    rule.divisor = 255.0F / 219;
    rule.offset = 16;
  }
  for (int64_t i = 0; i < Normalization::kPeriod; ++i) {
    rule.mean[i] = options.mean[colours[i % 3]];
    rule.deviation[i] = options.deviation[colours[i % 3]];
    rule.is_identity = rule.is_identity && rule.mean[i] == 0 && rule.deviation[i] == 1;
  }
  return rule;
}

int64_t element_bytes(DType dtype) {
  if (dtype == DType::kUint8) {
    return 1;
  }
  return dtype == DType::kFloat16 ? 2 : 4;
}

}  // namespace

TensorRows::TensorRows(DType dtype, const PictureAxes& axes, const PictureOptions& options)
    : axes_(axes), is_blue_first_(options.order == ChannelOrder::kBgr) {
  const auto colours =
      is_blue_first_ ? std::array<int64_t, 3>{2, 1, 0} : std::array<int64_t, 3>{0, 1, 2};
  if (options.layout == PictureLayout::kNhwc && axes.channels == 3) {
    interleaved_.resize(3 * axes.width);
    rules_[0] = make_rule(dtype, options, colours);
    return;
  }
  for (int64_t channel = 0; channel < axes.channels; ++channel) {
    const int64_t colour = colours[channel];
    rules_[channel] = make_rule(dtype, options, {colour, colour, colour});
  }
}

void TensorRows::write(const Planes& rgb, int64_t entry, int64_t y, void* elements) {
  const Planes planes = is_blue_first_ ? reversed(rgb) : rgb;
  auto* bytes = static_cast<std::byte*>(elements);
  if (!interleaved_.empty()) {
    kernels_->merge(planes, 3, interleaved_.data(), axes_.width);
    kernels_->normalize(interleaved_.data(), rules_[0], bytes + byte_offset(entry, 0, 3 * y),
                        3 * axes_.width);
    return;
  }
  for (int64_t channel = 0; channel < axes_.channels; ++channel) {
    kernels_->normalize(planes[channel], rules_[channel], bytes + byte_offset(entry, channel, y),
                        axes_.width);
  }
}

void TensorRows::read(const void* elements, int64_t entry, int64_t y, const Planes& rgb) {
  const Planes planes = is_blue_first_ ? reversed(rgb) : rgb;
  const auto* bytes = static_cast<const std::byte*>(elements);
  if (!interleaved_.empty()) {
    kernels_->denormalize(bytes + byte_offset(entry, 0, 3 * y), rules_[0], interleaved_.data(),
                          3 * axes_.width);
    kernels_->split(interleaved_.data(), 3, planes, axes_.width);
    return;
  }
  for (int64_t channel = 0; channel < axes_.channels; ++channel) {
    kernels_->denormalize(bytes + byte_offset(entry, channel, y), rules_[channel], planes[channel],
                          axes_.width);
  }
}

// As if the tensor were planar: an interleaved row is as long as three planar ones.
int64_t TensorRows::byte_offset(int64_t entry, int64_t channel, int64_t y) const {
  return ((entry * axes_.channels + channel) * axes_.height + y) * axes_.width *
         element_bytes(rules_[0].dtype);
}

}  // namespace tiercel
