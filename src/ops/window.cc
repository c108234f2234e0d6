#include "ops/window.h"

namespace tiercel {
namespace {

enum class AutoPad { kExplicit, kValid, kSameUpper, kSameLower };

// Keeps products of positions, strides and dilations far from overflow.
constexpr int64_t kLargestParameter = int64_t{1} << 24;

Sizes read_list(const Attributes& attributes, std::string_view name, size_t count, int64_t least) {
  const Sizes list = Sizes::from(attributes.integers(name));
  const bool in_range = std::all_of(list.begin(), list.end(), [&](int64_t value) {
    return value >= least && value <= kLargestParameter;
  });
  require(list.empty() || (list.size() == count && in_range),
          "expected '{}' to list {} numbers from {} to {}, found {}", name, count, least,
          kLargestParameter, list);
  return list.empty() ? Sizes(count, least) : list;
}

struct WindowAttributes {
  WindowAttributes(const Attributes& attributes, size_t rank)
      : strides(read_list(attributes, "strides", rank, 1)),
        dilations(read_list(attributes, "dilations", rank, 1)),
        output_padding(read_list(attributes, "output_padding", rank, 0)),
        auto_pad(static_cast<AutoPad>(
            attributes.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))),
        pads(auto_pad == AutoPad::kExplicit ? read_list(attributes, "pads", 2 * rank, 0)
                                            : Sizes(2 * rank, 0)),
        output_shape(attributes.integers("output_shape")),
        ceil_mode(auto_pad == AutoPad::kExplicit && attributes.flag("ceil_mode")) {
    require(output_shape.empty() || output_shape.size() >= rank,
            "expected 'output_shape' to list {} sizes, found {}", rank, output_shape.size());
    // Some exporters put the batch and the channels in front.
    output_shape = output_shape.last(std::min(rank, output_shape.size()));
  }

  bool is_same() const { return auto_pad >= AutoPad::kSameUpper; }
  Dim extent(size_t axis, Dim kernel) const { return (kernel - 1) * dilations[axis] + 1; }

  /// The length that `positions` windows cover.
  Dim span(size_t axis, Dim positions, Dim kernel) const {
    return (positions - 1) * strides[axis] + extent(axis, kernel) + output_padding[axis];
  }

  Dim forward_output(size_t axis, Dim input, Dim kernel) const {
    const int64_t stride = strides[axis];
    if (is_same()) {
      return ceil_div(input, stride);
    }
    const Dim slack = input + pads[axis] + pads[axis + strides.size()] - extent(axis, kernel);
    // Rounding up adds a window only if it starts before the padding at the end.
    return ceil_mode ? min(ceil_div(slack, stride) + 1, ceil_div(input + pads[axis], stride))
                     : floor_div(slack, stride) + 1;
  }

  Dim transposed_output(size_t axis, Dim input, Dim kernel) const {
    if (!output_shape.empty()) {
      return output_shape[axis];
    }
    return is_same() ? input * strides[axis]
                     : span(axis, input, kernel) - pads[axis] - pads[axis + strides.size()];
  }

  Sizes strides;
  Sizes dilations;
  Sizes output_padding;
  AutoPad auto_pad;
  Sizes pads;
  std::span<const int64_t> output_shape;
  bool ceil_mode;
};

}  // namespace

Dims window_output(const Attributes& attributes, const Dims& input, const Dims& kernel,
                   WindowKind kind) {
  require(kernel.size() == input.size(), "expected a kernel of {} axes, found {}", input.size(),
          kernel);
  const WindowAttributes window(attributes, input.size());
  Dims output;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    require(may_be_at_least(kernel[axis], 1) && kernel[axis].number() <= kLargestParameter,
            "expected kernel sizes from 1 to {}, found {}", kLargestParameter, kernel);
    output.push_back(kind == WindowKind::kForward
                         ? window.forward_output(axis, input[axis], kernel[axis])
                         : window.transposed_output(axis, input[axis], kernel[axis]));
    require(may_be_at_least(output.back(), input[axis] == 0 ? 0 : 1),
            "an input of spatial size {} is too small for the kernel {} with pads {}", input,
            kernel, window.pads);
  }
  return output;
}

WindowAxes resolve_axes(const Attributes& attributes, std::span<const int64_t> input,
                        std::span<const int64_t> output, std::span<const int64_t> kernel,
                        WindowKind kind) {
  const size_t rank = input.size();
  WindowAxes axes(rank);
  const Attributes none;
  const WindowAttributes window(kernel.empty() ? none : attributes, rank);
  const bool forward = kind == WindowKind::kForward;
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis& axis = axes[i];
    axis = {input[i],
            output[i],
            kernel.empty() ? input[i] : kernel[i],
            window.strides[i],
            window.dilations[i],
            window.pads[i],
            window.pads[rank + i]};
    if (window.is_same() || (!forward && !window.output_shape.empty())) {
      const Dim covered = window.span(i, forward ? axis.output : axis.input, axis.kernel);
      const int64_t total = max(covered - (forward ? axis.input : axis.output), 0).number();
      axis.pad_begin = window.auto_pad == AutoPad::kSameUpper ? total / 2 : total - total / 2;
      axis.pad_end = total - axis.pad_begin;
    }
  }
  return axes;
}

Sizes unravel(const WindowAxes& axes, int64_t WindowAxis::*size, int64_t index) {
  Sizes places(axes.size());
  for (size_t i = axes.size(); i-- > 0;) {
    places[i] = index % (axes[i].*size);
    index /= axes[i].*size;
  }
  return places;
}

void for_each_tap_run(const WindowAxes& axes, int64_t tap, Range positions,
                      FunctionRef<void(const TapRun&)> visit) {
  if (positions.size() == 0) {
    return;
  }
  const WindowAxis& x = axes.back();
  const Sizes taps = unravel(axes, &WindowAxis::kernel, tap);
  const int64_t origin = x.locate(0, taps.back());
  const Range inside{std::max<int64_t>(ceil_div(-origin, x.stride), 0),
                     std::min(ceil_div(x.input - origin, x.stride), x.output)};
  Sizes place = unravel(axes, &WindowAxis::output, positions.begin);
  for (int64_t line = positions.begin - place.back(); line < positions.end; line += x.output) {
    const int64_t first = std::max(inside.begin, positions.begin - line);
    int64_t count = std::min(inside.end, positions.end - line) - first;
    int64_t row = 0;
    for (size_t i = 0; i + 1 < axes.size() && count > 0; ++i) {
      const int64_t at = axes[i].locate(place[i], taps[i]);
      count = at >= 0 && at < axes[i].input ? count : 0;
      row = row * axes[i].input + (count > 0 ? at : 0);
    }
    if (count > 0) {
      visit({line + first, row * x.input + origin + first * x.stride, count});
    }
    for (size_t i = axes.size() - 1; i-- > 0 && ++place[i] == axes[i].output;) {
      place[i] = 0;
    }
  }
}

Window resolve_window(const Attributes& attributes, const Operand& input, const Operand& output,
                      std::span<const int64_t> kernel, WindowKind kind) {
  const bool channels_last = attributes.flag(kChannelsLast);
  const auto in = ImageAxes<int64_t>::of(input.shape, channels_last);
  const auto out = ImageAxes<int64_t>::of(output.shape, channels_last);
  if (in.spatial.size() > 3) {
    fail(ErrorCode::kUnsupported, "at most 3 spatial axes are supported, found {}", in.spatial);
  }
  const WindowAxes axes = resolve_axes(attributes, in.spatial, out.spatial, kernel, kind);
  Window result{in.batch, in.channels, out.channels, {}};
  std::copy_backward(axes.begin(), axes.end(), result.axes.end());
  return result;
}

}  // namespace tiercel
