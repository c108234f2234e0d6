#include "ops/resize_tables.h"

#include <cmath>

#include "ops/complex_parts.h"

namespace tiercel::resize {
namespace {

bool is_outside(const Settings& settings, double coordinate, int64_t length) {
  return settings.mapping == Mapping::kCropAndResize &&
         !(coordinate >= 0 && coordinate <= static_cast<double>(length - 1));
}

double round_coordinate(Rounding rounding, double x, Scale scale) {
  switch (rounding) {
    case Rounding::kPreferFloor:
      return std::ceil(x - 0.5);
    case Rounding::kPreferCeil:
      return std::floor(x + 0.5);
    case Rounding::kFloor:
      return std::floor(x);
    case Rounding::kCeil:
      return std::ceil(x);
    default:
      return scale.value() < 1 ? std::ceil(x) : std::floor(x);
  }
}

double filter_weight(const Settings& settings, double x) {
  if (settings.mode == Mode::kLinear) {
    return std::max(1 - x, 0.0);
  }
  const double a = settings.cubic_a;
  if (x <= 1) {
    return ((a + 2) * x - (a + 3)) * x * x + 1;
  }
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

/// A mapping for each axis of the input.
SmallVector<AxisMapping> map_axes(const KernelContext& context, const Settings& settings) {
  const Sizes& shape = context.input(kImage).shape;
  const Sizes axes = resized_axes(context.attributes, shape.size());
  const Sizes sizes = context.values<int64_t>(kSizes);
  const SmallVector<double> scales = context.values<double>(kScales);
  const SmallVector<double> region = context.values<double>(kRegion);
  SmallVector<AxisMapping> mappings(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    mappings[axis].source_length = shape[axis];
    mappings[axis].target_length = context.output().shape[axis];
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    AxisMapping& mapping = mappings[axes[i]];
    if (sizes.empty()) {
      mapping.scale = {scales[i], 1};
    } else if (settings.policy == Policy::kStretch) {
      mapping.scale = {static_cast<double>(sizes[i]), static_cast<double>(shape[axes[i]])};
    } else {
      mapping.scale = common_scale(settings.policy, shape, axes, sizes);
    }
    if (settings.mapping == Mapping::kCropAndResize) {
      mapping.region_begin = region[i];
      mapping.region_end = region[i + axes.size()];
    }
  }
  return mappings;
}

}  // namespace

double AxisMapping::coordinate(Mapping mapping, int64_t position) const {
  const auto x = static_cast<double>(position);
  const auto input = static_cast<double>(source_length);
  const auto output = static_cast<double>(target_length);
  // ONNX's test cases for opset 19 align corners by the length before it is rounded.
  const double unrounded = input * scale.outputs / scale.inputs;
  const double centred = ((2 * x + 1) * scale.inputs - scale.outputs) / (2 * scale.outputs);
  switch (mapping) {
    case Mapping::kHalfPixel:
      return centred;
    case Mapping::kHalfPixelSymmetric:
      return centred + (input - output * scale.inputs / scale.outputs) / 2;
    case Mapping::kPytorchHalfPixel:
      return output > 1 ? centred : 0;
    case Mapping::kAlignCorners:
      return output > 1 ? x * (input - 1) / (unrounded - 1) : 0;
    case Mapping::kAlignRoundedCorners:
      return output > 1 ? x * (input - 1) / (output - 1) : 0;
    case Mapping::kAsymmetric:
      return x * scale.inputs / scale.outputs;
    case Mapping::kTfHalfPixel:
      return (x + 0.5) * scale.inputs / scale.outputs;
    default:
      // Dividing last keeps a coordinate exact that lies on a pixel, or halfway between two.
      const double extent = (region_end - region_begin) * (input - 1);
      return region_begin * (input - 1) + (output > 1 ? x * extent / (output - 1) : extent / 2);
  }
}

Resampling::Resampling(const KernelContext& context)
    : context_(context), settings_(context.attributes), mappings_(map_axes(context, settings_)) {}

Sizes Resampling::axes() const {
  Sizes changed;
  for (const int64_t axis : all_axes(mappings_.size())) {
    const AxisMapping& mapping = mappings_[axis];
    if (mapping.scale.value() != 1 || mapping.region_begin != 0 || mapping.region_end != 1) {
      changed.push_back(axis);
    }
  }
  return changed;
}

std::span<const int64_t> Resampling::nearest(size_t axis) const {
  const AxisMapping& mapping = mappings_[axis];
  const int64_t length = mapping.source_length;
  auto* positions = context_.scratch<int64_t>(mapping.target_length);
  for (int64_t i = 0; i < mapping.target_length; ++i) {
    const double x = mapping.coordinate(settings_.mapping, i);
    const double nearest = std::clamp(round_coordinate(settings_.rounding, x, mapping.scale), 0.0,
                                      static_cast<double>(length - 1));
    positions[i] = is_outside(settings_, x, length) ? -1 : static_cast<int64_t>(nearest);
  }
  return {positions, static_cast<size_t>(mapping.target_length)};
}

DoubleWord Resampling::outside_element() const {
  const DType dtype = context_.output().dtype;
  DoubleWord fill{};
  if (dtype != DType::kString) {
    convert(DType::kFloat64, &settings_.outside_value, Parts(dtype).dtype, &fill, 1);
  }
  return fill;
}

std::span<const Tap> Resampling::taps(size_t axis) const {
  const AxisMapping& mapping = mappings_[axis];
  const int64_t length = mapping.source_length;
  const double stretch = settings_.antialias ? std::min(mapping.scale.value(), 1.0) : 1;
  const auto reach =
      static_cast<int64_t>(std::ceil((settings_.mode == Mode::kCubic ? 2 : 1) / stretch));
  const int64_t count = checked_multiply(2 * reach, mapping.target_length);
  const std::span taps(context_.scratch<Tap>(count), count);
  for (int64_t i = 0; i < mapping.target_length; ++i) {
    const std::span<Tap> own = taps.subspan(2 * reach * i, 2 * reach);
    const double x = mapping.coordinate(settings_.mapping, i);
    if (is_outside(settings_, x, length)) {
      std::ranges::fill(own, Tap{-1, 0});
      continue;
    }
    double total = 0;
    int64_t position = static_cast<int64_t>(std::floor(x)) - reach + 1;
    for (Tap& tap : own) {
      tap.position = std::clamp<int64_t>(position, 0, length - 1);
      const double distance = std::fabs(static_cast<double>(position) - x) * stretch;
      const bool excluded = settings_.exclude_outside && tap.position != position;
      tap.weight = excluded ? 0 : filter_weight(settings_, distance);
      total += tap.weight;
      ++position;
    }
    for (Tap& tap : own) {
      tap.weight /= total;
    }
  }
  return taps;
}

}  // namespace tiercel::resize
