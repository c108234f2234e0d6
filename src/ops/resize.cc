// Resize. Every mode is separable, so it runs as one pass for each axis that changes.
#include <cmath>

#include "ops/axis_map.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

enum Input : size_t { kImage, kRegion, kScales, kSizes };
enum class Mode { kNearest, kLinear, kCubic };
// Before opset 11 there was no choice: enlarging rounded down, and shrinking up.
enum class Rounding { kPreferFloor, kPreferCeil, kFloor, kCeil, kLegacy };
enum class Policy { kStretch, kNotLarger, kNotSmaller };
enum class Mapping {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixel,
  kCropAndResize,
};

struct Settings {
  explicit Settings(const Attributes& attributes)
      : mode(static_cast<Mode>(attributes.choice("mode", {"nearest", "linear", "cubic"}))),
        mapping(static_cast<Mapping>(attributes.choice(
            "coordinate_transformation_mode",
            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
             "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}))),
        rounding(static_cast<Rounding>(attributes.choice(
            "nearest_mode",
            {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "legacy"}))),
        policy(static_cast<Policy>(attributes.choice("keep_aspect_ratio_policy",
                                                     {"stretch", "not_larger", "not_smaller"}))),
        antialias(attributes.flag("antialias")),
        exclude_outside(attributes.flag("exclude_outside")),
        cubic_a(attributes.real("cubic_coeff_a", -0.75F)),
        outside_value(attributes.real("extrapolation_value", 0)) {}

  Mode mode;
  Mapping mapping;
  Rounding rounding;
  Policy policy;
  bool antialias;
  bool exclude_outside;
  double cubic_a;
  double outside_value;
};

Sizes resized_axes(const Attributes& attributes, size_t rank) {
  const std::span<const int64_t> axes = attributes.integers("axes");
  return axes.empty() ? all_axes(rank) : normalize_axes(axes, rank);
}

/// A scale kept as a fraction, so that a coordinate halfway between two pixels comes out exact.
struct Scale {
  double outputs = 1;
  double inputs = 1;
  double value() const { return outputs / inputs; }
};

/// The one scale with which a policy other than "stretch" fits `sizes`.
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

void infer_resize(ShapeContext& context) {
  const Settings settings(context.attributes);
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

/// How positions of the output map to the input along one axis.
struct AxisMapping {
  Scale scale;
  double region_begin = 0;
  double region_end = 1;

  double coordinate(Mapping mapping, int64_t position, const AxisPass& pass) const {
    const auto x = static_cast<double>(position);
    const auto input = static_cast<double>(pass.source_shape.length);
    const auto output = static_cast<double>(pass.target_length);
    // The specification aligns corners by the length that the scale gives before it is rounded.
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
      case Mapping::kAsymmetric:
        return x * scale.inputs / scale.outputs;
      case Mapping::kTfHalfPixel:
        return (x + 0.5) * scale.inputs / scale.outputs;
      default:
        const double along = output > 1 ? x / (unrounded - 1) : 0.5;
        return (region_begin + along * (region_end - region_begin)) * (input - 1);
    }
  }
};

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

void pick_nearest(KernelContext& context, const Settings& settings, const AxisMapping& mapping,
                  const AxisPass& pass) {
  const int64_t length = pass.source_shape.length;
  auto* positions = context.scratch<int64_t>(pass.target_length);
  for (int64_t i = 0; i < pass.target_length; ++i) {
    const double x = mapping.coordinate(settings.mapping, i, pass);
    const double nearest = std::clamp(round_coordinate(settings.rounding, x, mapping.scale), 0.0,
                                      static_cast<double>(length - 1));
    positions[i] = is_outside(settings, x, length) ? -1 : static_cast<int64_t>(nearest);
  }
  const DType dtype = context.output().dtype;
  uint64_t fill = 0;
  convert(DType::kFloat64, &settings.outside_value, dtype, &fill, 1);
  gather_slices(context.pool, pass, dtype, positions, &fill);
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

struct Tap {
  int64_t position;  ///< Negative for an output outside the region.
  double weight;
};

/// The same number of taps for each output position.
std::span<const Tap> make_taps(KernelContext& context, const Settings& settings,
                               const AxisMapping& mapping, const AxisPass& pass) {
  const int64_t length = pass.source_shape.length;
  const double stretch = settings.antialias ? std::min(mapping.scale.value(), 1.0) : 1;
  const auto reach =
      static_cast<int64_t>(std::ceil((settings.mode == Mode::kCubic ? 2 : 1) / stretch));
  const int64_t count = checked_multiply(2 * reach, pass.target_length);
  const std::span taps(context.scratch<Tap>(count), count);
  for (int64_t i = 0; i < pass.target_length; ++i) {
    const std::span<Tap> own = taps.subspan(2 * reach * i, 2 * reach);
    const double x = mapping.coordinate(settings.mapping, i, pass);
    if (is_outside(settings, x, length)) {
      own[0].position = -1;
      continue;
    }
    double total = 0;
    int64_t position = static_cast<int64_t>(std::floor(x)) - reach + 1;
    for (Tap& tap : own) {
      tap.position = std::clamp<int64_t>(position, 0, length - 1);
      const double distance = std::fabs(static_cast<double>(position) - x) * stretch;
      const bool excluded = settings.exclude_outside && tap.position != position;
      tap.weight = excluded ? 0 : filter_weight(settings, distance);
      total += tap.weight;
      ++position;
    }
    for (Tap& tap : own) {
      tap.weight /= total;
    }
  }
  return taps;
}

template <class T>
void interpolate(KernelContext& context, std::span<const Tap> taps, const AxisPass& pass,
                 double outside_value) {
  const AroundAxis shape = pass.source_shape;
  const int64_t width = std::ssize(taps) / pass.target_length;
  context.pool.run_ranges(
      shape.outer * pass.target_length, width * shape.inner, [&](Range range, int) {
        for (int64_t slice = range.begin; slice < range.end; ++slice) {
          const std::span<const Tap> own = taps.subspan(slice % pass.target_length * width, width);
          const T* source = static_cast<const T*>(pass.source) +
                            slice / pass.target_length * shape.length * shape.inner;
          T* target = static_cast<T*>(pass.target) + slice * shape.inner;
          const bool outside = own[0].position < 0;
          std::fill_n(target, shape.inner, static_cast<T>(outside ? outside_value : 0));
          for (const Tap& tap : outside ? std::span<const Tap>() : own) {
            const auto weight = static_cast<T>(tap.weight);
            const T* from = source + tap.position * shape.inner;
            for (int64_t i = 0; weight != 0 && i < shape.inner; ++i) {
              target[i] += weight * from[i];
            }
          }
        }
      });
}

/// A mapping for each axis of the input.
SmallVector<AxisMapping> map_axes(const KernelContext& context, const Settings& settings) {
  const Sizes& shape = context.input(kImage).shape;
  const Sizes axes = resized_axes(context.attributes, shape.size());
  const Sizes sizes = context.values<int64_t>(kSizes);
  const SmallVector<double> scales = context.values<double>(kScales);
  const SmallVector<double> region = context.values<double>(kRegion);
  SmallVector<AxisMapping> mappings(shape.size());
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

void run_resize(KernelContext& context) {
  const Settings settings(context.attributes);
  const Operand& input = context.input(kImage);
  const SmallVector<AxisMapping> mappings = map_axes(context, settings);
  Sizes changed;
  for (const int64_t axis : all_axes(mappings.size())) {
    const AxisMapping& mapping = mappings[axis];
    if (mapping.scale.value() != 1 || mapping.region_begin != 0 || mapping.region_end != 1) {
      changed.push_back(axis);
    }
  }
  if (settings.mode == Mode::kNearest) {
    for_each_axis_pass(context, changed, input, context.output().data, [&](const AxisPass& pass) {
      pick_nearest(context, settings, mappings[pass.axis], pass);
    });
    return;
  }
  if (!is_float(input.dtype)) {
    fail(ErrorCode::kUnsupported, "only nearest resizing of {} is supported", input.dtype);
  }
  with_float_type(input.dtype, [&]<class T>(T) {
    const Operand source{dtype_of<T>(), input.shape, const_cast<T*>(context.read<T>(kImage))};
    T* result = context.stage<T>();
    for_each_axis_pass(context, changed, source, result, [&](const AxisPass& pass) {
      interpolate<T>(context, make_taps(context, settings, mappings[pass.axis], pass), pass,
                     settings.outside_value);
    });
    context.commit(result);
  });
}

constexpr std::array kOps{OpDef{"Resize", {1, 4}, infer_resize, run_resize, 0, 1}};

}  // namespace

std::span<const OpDef> resize_ops() { return kOps; }

}  // namespace tiercel
