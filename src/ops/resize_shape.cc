#include "ops/resize_shape.h"

#include <cmath>

#include "tensor/convert.h"

namespace tiercel::resize {
namespace {

Dim scaled_size(ShapeContext& context, Dim size, double scale) {
  require(scale > 0 && scale < 0x1p31, "expected a positive scale, found {}", scale);
  if (scale == std::floor(scale)) {
    return size * static_cast<int64_t>(scale);
  }
  if (int exponent = 0; scale < 1 && scale > 0x1p-31 && std::frexp(scale, &exponent) == 0.5) {
    return floor_div(size, int64_t{1} << (1 - exponent));
  }
  if (!size.is_number()) {
    return context.late();
  }
  // In float, as exporters mean it: 10 times 0.7f is 7, though 0.7f is less than 0.7.
  const float scaled = static_cast<float>(size.number()) * static_cast<float>(scale);
  return element_as<int64_t>(DType::kFloat32, &scaled);
}

Dims sizes_from_scales(ShapeContext& context, const Sizes& axes) {
  context.require_shape(kScales, {std::ssize(axes)});
  const std::optional<SmallVector<double>> scales = context.reals(kScales);
  Dims sizes;
  for (size_t i = 0; i < axes.size(); ++i) {
    sizes.push_back(scales ? scaled_size(context, context.shape(kImage)[axes[i]], (*scales)[i])
                           : context.late());
  }
  return sizes;
}

Dims sizes_as_given(ShapeContext& context, const Sizes& axes, Policy policy) {
  context.require_shape(kSizes, {std::ssize(axes)});
  std::optional<Dims> sizes = context.integers(kSizes);
  const Dims& shape = context.shape(kImage);
  if (!sizes || (policy != Policy::kStretch && !(all_numbers(*sizes) && all_numbers(shape)))) {
    return context.late_dims(axes.size());
  }
  if (policy != Policy::kStretch) {
    const Scale scale = common_scale(policy, to_sizes(shape), axes, to_sizes(*sizes));
    for (size_t i = 0; i < axes.size(); ++i) {
      const double size = static_cast<double>(shape[axes[i]].number()) * scale.value() + 0.5;
      (*sizes)[i] = element_as<int64_t>(DType::kFloat64, &size);
    }
  }
  return *sizes;
}

}  // namespace

Sizes resized_axes(const Attributes& attributes, size_t rank) {
  const std::span<const int64_t> axes = attributes.integers("axes");
  return axes.empty() ? all_axes(rank) : normalize_axes(axes, rank);
}

Scale common_scale(Policy policy, const Sizes& shape, const Sizes& axes, const Sizes& sizes) {
  std::optional<Scale> chosen;
  for (size_t i = 0; i < axes.size(); ++i) {
    require(shape[axes[i]] > 0, "cannot keep the aspect ratio of the shape {}", shape);
    const Scale scale{static_cast<double>(sizes[i]), static_cast<double>(shape[axes[i]])};
    if (!chosen || (scale.value() < chosen->value()) == (policy == Policy::kNotLarger)) {
      chosen = scale;
    }
  }
  return chosen.value_or(Scale{});
}

void infer_resize(ShapeContext& context) {
  const Settings settings(context.attributes);
  require(context.dtype(kImage) != DType::kString || settings.mode == Mode::kNearest,
          "expected the mode 'nearest' for strings");
  Dims shape = context.shape(kImage);
  const Sizes axes = resized_axes(context.attributes, shape.size());
  // Exporters write an empty tensor for the one that they do not use.
  const Dim size_count = context.has(kSizes) ? product(context.shape(kSizes)) : 0;
  require(size_count != 0 || context.has(kScales), "expected scales or sizes, found neither");
  if (settings.mapping == Mapping::kCropAndResize) {
    require(context.has(kRegion), "tf_crop_and_resize needs a region");
    context.require_shape(kRegion, {2 * std::ssize(axes)});
  }
  const Dims sizes = size_count == 0 ? sizes_from_scales(context, axes)
                                     : sizes_as_given(context, axes, settings.policy);
  for (size_t i = 0; i < axes.size(); ++i) {
    require(shape[axes[i]] != 0 || may_equal(sizes[i], 0), "cannot enlarge the empty shape {}",
            shape);
    shape[axes[i]] = sizes[i];
  }
  context.output().shape = shape;
}

}  // namespace tiercel::resize
