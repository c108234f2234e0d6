// Resize. Every mode is separable, so it runs as one pass for each axis that changes.
#include <cmath>

#include "ops/axis_map.h"
#include "ops/complex_parts.h"
#include "ops/op_def.h"
#include "ops/resize_shape.h"

namespace tiercel {
namespace {

using namespace resize;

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
        // Dividing last keeps a coordinate exact that lies on a pixel, or halfway between two.
        const double extent = (region_end - region_begin) * (input - 1);
        return region_begin * (input - 1) +
               (output > 1 ? x * extent / (unrounded - 1) : extent / 2);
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
  DoubleWord fill{};
  if (dtype != DType::kString) {
    convert(DType::kFloat64, &settings.outside_value, Parts(dtype).dtype, &fill, 1);
  }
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

/// An element is `parts` numbers.
template <class T>
void interpolate(KernelContext& context, std::span<const Tap> taps, const AxisPass& pass,
                 int64_t parts, double outside_value) {
  AroundAxis shape = pass.source_shape;
  shape.inner *= parts;
  const int64_t width = std::ssize(taps) / pass.target_length;
  context.pool.run_ranges(
      shape.outer * pass.target_length, width * shape.inner, [&](Range range, int) {
        for (int64_t slice = range.begin; slice < range.end; ++slice) {
          const std::span<const Tap> own = taps.subspan(slice % pass.target_length * width, width);
          const T* source = static_cast<const T*>(pass.source) +
                            slice / pass.target_length * shape.length * shape.inner;
          T* target = static_cast<T*>(pass.target) + slice * shape.inner;
          const bool outside = own[0].position < 0;
          std::fill_n(target, shape.inner, T{0});
          for (int64_t i = 0; outside && i < shape.inner; i += parts) {
            target[i] = static_cast<T>(outside_value);
          }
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

/// Rounds to the nearest integer, and a tie to the even one, within the range of `dtype`.
template <class T>
void round_within(DType dtype, std::span<T> values) {
  const bool is_signed = dtype == DType::kInt8 || dtype == DType::kInt16 ||
                         dtype == DType::kInt32 || dtype == DType::kInt64;
  const int bits = dtype == DType::kBool ? 1 : bit_width(dtype) - (is_signed ? 1 : 0);
  const T beyond = std::ldexp(T{1}, bits);
  const T highest = std::floor(std::nextafter(beyond, T{0}));
  for (T& value : values) {
    value = std::clamp(std::rint(value), is_signed ? -beyond : 0, highest);
  }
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
  if (settings.mode == Mode::kNearest || changed.empty()) {
    for_each_axis_pass(context, changed, input, context.output().data, [&](const AxisPass& pass) {
      pick_nearest(context, settings, mappings[pass.axis], pass);
    });
    return;
  }
  const Parts parts(input.dtype);
  with_float_type(parts.dtype, [&]<class T>(T) {
    const Operand source{parts.count == 1 ? dtype_of<T>() : input.dtype, input.shape,
                         const_cast<T*>(parts.read<T>(context))};
    T* result = parts.stage<T>(context);
    for_each_axis_pass(context, changed, source, result, [&](const AxisPass& pass) {
      interpolate<T>(context, make_taps(context, settings, mappings[pass.axis], pass), pass,
                     parts.count, settings.outside_value);
    });
    if (is_integer(input.dtype) || input.dtype == DType::kBool) {
      round_within(input.dtype, std::span(result, context.output().size()));
    }
    context.commit(result);
  });
}

constexpr std::array kOps{OpDef{"Resize", {1, 4}, infer_resize, run_resize, kAnyElements, 1}};

}  // namespace

std::span<const OpDef> resize_ops() { return kOps; }

}  // namespace tiercel
