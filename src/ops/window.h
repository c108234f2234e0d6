// The geometry that convolutions and pools share: a window that slides over the spatial axes.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/function_ref.h"
#include "base/integer.h"
#include "ir/attributes.h"
#include "ops/operand.h"

namespace tiercel {

/// The flag of a convolution or a pool whose input and output have channels as the last axis.
/// Weights keep ONNX's order.
inline constexpr std::string_view kChannelsLast = "tiercel.channels_last";

/// The inputs of Conv and ConvTranspose. Fusion adds the last two, which ONNX lacks:
/// y = activation(conv(x, weights) * scale + bias + addend), with a scale for each output channel.
enum ConvInput : size_t { kConvImage, kConvWeights, kConvBias, kConvAddend, kConvScale };

/// The axes of a batch of pictures, whatever their order in memory.
template <class T>
struct ImageAxes {
  T batch;
  T channels;
  SmallVector<T> spatial;

  /// `axes` must be at least two.
  static ImageAxes of(const SmallVector<T>& axes, bool channels_last) {
    const size_t rank = axes.size();
    const auto spatial = channels_last ? axes.slice(1, rank - 1) : axes.slice(2, rank);
    return {axes[0], axes[channels_last ? rank - 1 : 1], SmallVector<T>::from(spatial)};
  }

  SmallVector<T> in_order(bool channels_last) const {
    SmallVector<T> axes = channels_last ? SmallVector<T>{batch} : SmallVector<T>{batch, channels};
    axes.append(spatial);
    axes.resize(spatial.size() + 2, channels);
    return axes;
  }
};

enum class WindowKind {
  kForward,
  /// Inputs and outputs trade places: each input spreads over a window of outputs.
  kTransposed,
};

/// The spatial sizes of the output. Checks the window's attributes.
Dims window_output(const Attributes& attributes, const Dims& input, const Dims& kernel,
                   WindowKind kind);

struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  /// Where tap `tap` of the window at `position` lies. It may be in the padding.
  int64_t locate(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - pad_begin;
  }

  /// The taps of the window at `position` that lie from `low` up to, but without, `high`.
  Range taps_within(int64_t position, int64_t low, int64_t high) const {
    const int64_t origin = locate(position, 0);
    const auto first_reaching = [&](int64_t bound) {
      const int64_t distance = std::max<int64_t>(bound - origin, 0);
      return std::min(dilation == 1 ? distance : ceil_div(distance, dilation), kernel);
    };
    return {first_reaching(low), first_reaching(high)};
  }

  Range taps_inside(int64_t position) const { return taps_within(position, 0, input); }

  /// What an average over the window at `position` divides by.
  int64_t averaged_taps(int64_t position, bool counts_pads) const {
    return (counts_pads ? taps_within(position, -pad_begin, input + pad_end)
                        : taps_inside(position))
        .size();
  }
};

using WindowAxes = SmallVector<WindowAxis, 3>;

/// For spatial sizes that the shape rule has accepted. An empty `kernel` covers the whole input.
WindowAxes resolve_axes(const Attributes& attributes, std::span<const int64_t> input,
                        std::span<const int64_t> output, std::span<const int64_t> kernel,
                        WindowKind kind = WindowKind::kForward);

/// The place along each axis of item `index` among the taps, the inputs or the outputs.
Sizes unravel(const WindowAxes& axes, int64_t WindowAxis::*size, int64_t index);

/// Windows that follow each other along the last axis, and the input element that a tap of the
/// first one meets. The others' are a stride apart. Both are counted over all the axes.
struct TapRun {
  int64_t position;
  int64_t element;
  int64_t count;
};

/// Visits, in order, those of the windows at `positions` whose tap `tap` is not in the padding.
void for_each_tap_run(const WindowAxes& axes, int64_t tap, Range positions,
                      FunctionRef<void(const TapRun&)> visit);

/// A window of at most three axes. One with fewer has trivial ones in front.
struct Window {
  int64_t batch = 0;
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  std::array<WindowAxis, 3> axes;

  const WindowAxis& y() const { return axes[1]; }
  const WindowAxis& x() const { return axes[2]; }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
};

/// As `resolve_axes`. Throws kUnsupported for more than three axes.
Window resolve_window(const Attributes& attributes, const Operand& input, const Operand& output,
                      std::span<const int64_t> kernel, WindowKind kind = WindowKind::kForward);

}  // namespace tiercel
