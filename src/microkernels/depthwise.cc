// Depthwise convolution: a vector of channels, for several neighbouring pixels at once.
#include "base/integer.h"
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/depthwise.cc"
#include <hwy/foreach_target.h>

#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

constexpr int kPixels = 8;

/// Neighbouring output pixels.
struct Run {
  int64_t first;
  int64_t count;
  /// The input column under the first tap of the first pixel. It may lie in the padding.
  int64_t origin;
};

/// A window whose width and stride are known: each input vector is loaded once for all the pixels
/// that use it. It serves a run that lacks one pixel at most, and whose pixels all have their
/// middle tap inside the input, so that only a few columns at either end need a check.
template <int kWidth, int kStride>
class FixedWindow {
 public:
  static constexpr int kSurePixels = kPixels - 1;
  static constexpr int kUsualStride = kStride;

  static HWY_INLINE bool serves(const DepthwiseRow& row, const Run& run) {
    return run.count >= kSurePixels && run.origin + kFirstSure >= 0 &&
           run.origin + kLastSure < row.input_width;
  }

  HWY_INLINE FixedWindow(const DepthwiseRow& row, const Run& run)
      : begin_(-run.origin), end_(row.input_width - run.origin) {}

  template <class Access>
  HWY_INLINE void add_row(const DepthwiseRow& row, const float* input, const float* weights,
                          int64_t tap_stride, Vector (&sums)[kPixels], Access access) const {
    Vector weight[kWidth];
    TIERCEL_UNROLL
    for (int tap = 0; tap < kWidth; ++tap) {
      weight[tap] = load(weights + tap * tap_stride);
    }
    TIERCEL_UNROLL
    for (int column = 0; column < (kPixels - 1) * kStride + kWidth; ++column) {
      if ((column >= kFirstSure || column >= begin_) && (column <= kLastSure || column < end_)) {
        const Vector value = access.read(input);
        TIERCEL_UNROLL
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int tap = column - pixel * kStride;
          if (tap >= 0 && tap < kWidth) {
            multiply_into(sums[pixel], value, weight[tap]);
          }
        }
      }
      advance(input, row.input_stride);
    }
  }

 private:
  // Columns count from the run's origin.
  static constexpr int kFirstSure = kWidth / 2;
  static constexpr int kLastSure = kFirstSure + (kSurePixels - 1) * kStride;

  int64_t begin_;
  int64_t end_;
};

class AnyWindow {
 public:
  static constexpr int kSurePixels = 1;
  static constexpr int kUsualStride = 1;

  static HWY_INLINE bool serves(const DepthwiseRow& /*row*/, const Run& /*run*/) { return true; }

  HWY_INLINE AnyWindow(const DepthwiseRow& /*row*/, const Run& run) : origin_(run.origin) {}

  template <class Access>
  HWY_INLINE void add_row(const DepthwiseRow& row, const float* input, const float* weights,
                          int64_t tap_stride, Vector (&sums)[kPixels], Access access) const {
    for (int64_t tap = 0; tap < row.kernel_width; ++tap) {
      const Vector weight = load(weights + tap * tap_stride);
      int64_t column = origin_ + tap * row.dilation;
      const float* pixel = input + tap * row.dilation * row.input_stride;
      TIERCEL_UNROLL
      for (Vector& sum : sums) {
        if (static_cast<uint64_t>(column) < static_cast<uint64_t>(row.input_width)) {
          multiply_into(sum, access.read(pixel), weight);
        }
        column += row.stride;
        advance(pixel, row.stride * row.input_stride);
      }
    }
  }

 private:
  int64_t origin_;
};

template <class Window, class Access>
HWY_INLINE void convolve_channels(const DepthwiseRow& row, const Run& run, int64_t channel,
                                  const Bounds& bounds, Access access) {
  const Window window(row, run);
  const int64_t tap_stride = (row.channels + kLanes - 1) & -kLanes;
  const Vector bias = load_bias(row.epilogue, channel);
  Vector sums[kPixels];
  TIERCEL_UNROLL
  for (Vector& sum : sums) {
    sum = bias;
  }
  const float* input = row.input + run.origin * row.input_stride + channel;
  const float* weights = row.weights + channel;
  for (int64_t y = 0; y < row.kernel_rows; ++y) {
    window.add_row(row, input, weights, tap_stride, sums, access);
    input += row.row_step;
    weights += row.kernel_width * tap_stride;
  }
  const Epilogue& epilogue = row.epilogue;
  if (HWY_UNLIKELY(epilogue.addend != nullptr)) {
    const float* addend = epilogue.addend + run.first * epilogue.addend_stride + channel;
    TIERCEL_UNROLL
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      if (pixel < Window::kSurePixels || pixel < run.count) {
        sums[pixel] = hn::Add(sums[pixel], access.read(addend));
        advance(addend, epilogue.addend_stride);
      }
    }
  }
  bounds.apply(sums);
  float* output = row.output + run.first * row.output_stride + channel;
  TIERCEL_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    if (pixel < Window::kSurePixels || pixel < run.count) {
      access.write(sums[pixel], output);
      advance(output, row.output_stride);
    }
  }
}

/// The processor's own prefetcher loses track of a walk that goes across the channels of several
/// pixels. So each vector of channels fetches its share of what the next run will be first to
/// touch.
template <int kStride>
HWY_INLINE void prefetch_next_run(const DepthwiseRow& row, const Run& run, int64_t channel) {
  const float* input = row.input + (row.kernel_rows - 1) * row.row_step +
                       (run.origin + kPixels * kStride) * row.input_stride +
                       channel * kPixels * kStride;
  TIERCEL_UNROLL
  for (int64_t at = 0; at < kLanes * kPixels * kStride; at += kFloatsPerLine) {
    __builtin_prefetch(input + at, 0, 2);
    if (kStride > 1) {
      __builtin_prefetch(input - row.row_step + at, 0, 2);
    }
  }
  const float* output =
      row.output + (run.first + run.count) * row.output_stride + channel * kPixels;
  TIERCEL_UNROLL
  for (int64_t at = 0; at < kLanes * kPixels; at += kFloatsPerLine) {
    __builtin_prefetch(output + at, 1, 2);
  }
}

/// `count` runs like `run`, one after the other, over these channels.
template <class Window, class Access>
HWY_NOINLINE void convolve_runs(const DepthwiseRow& given, Run run, int64_t count, Range channels,
                                Access access) {
  const DepthwiseRow row = given;
  const Bounds bounds(given.epilogue);
  for (; count > 0; --count) {
    int64_t channel = channels.begin;
    do {
      if (row.prefetches) {
        prefetch_next_run<Window::kUsualStride>(row, run, channel);
      }
      convolve_channels<Window>(row, run, channel, bounds, access);
      advance(channel, kLanes);
    } while (channel < channels.end);
    run.first += run.count;
    run.origin += run.count * row.stride;
  }
}

/// A full vector or run that does some elements again beats a partial one, unless the first time
/// has overwritten the addend.
bool may_repeat(const DepthwiseRow& row) { return row.epilogue.addend == nullptr; }

template <class Window>
void convolve_runs(const DepthwiseRow& row, const Run& run, int64_t count) {
  const int64_t whole = row.channels & -kLanes;
  if (whole > 0) {
    convolve_runs<Window>(row, run, count, {0, whole}, Whole{});
  }
  if (whole == row.channels) {
    return;
  }
  if (whole > 0 && may_repeat(row)) {
    convolve_runs<Window>(row, run, count, {row.channels - kLanes, row.channels}, Whole{});
  } else {
    convolve_runs<Window>(row, run, count, {whole, row.channels}, Part{row.channels - whole});
  }
}

/// Both kinds of window add the taps in one order, so it does not show which served a pixel.
template <class Window>
void convolve_row(const DepthwiseRow& row) {
  const auto run_at = [&](int64_t first, int64_t count) {
    return Run{first, count, first * row.stride - row.pad};
  };
  const auto convolve = [&](int64_t first, int64_t pixels, int64_t count) {
    const Run run = run_at(first, pixels);
    if (count > 0 && Window::serves(row, run) &&
        Window::serves(row, run_at(first + (count - 1) * pixels, pixels))) {
      convolve_runs<Window>(row, run, count);
      return;
    }
    for (; count > 0; --count, first += pixels) {
      const Run one = run_at(first, pixels);
      Window::serves(row, one) ? convolve_runs<Window>(row, one, 1)
                               : convolve_runs<AnyWindow>(row, one, 1);
    }
  };
  const int64_t runs = ceil_div(row.output_width, kPixels);
  const int64_t missing = runs * kPixels - row.output_width;
  if (missing <= runs) {
    // The last runs give up a pixel each.
    convolve(0, kPixels, runs - missing);
    convolve((runs - missing) * kPixels, kPixels - 1, missing);
    return;
  }
  convolve(0, kPixels, runs - 1);
  const int64_t last = runs > 1 && may_repeat(row) ? kPixels : kPixels - missing;
  convolve(row.output_width - last, last, 1);
}

void depthwise(const DepthwiseRow& row) {
  const int64_t width = row.dilation == 1 && row.stride <= 2 ? row.kernel_width : 0;
  if (width == 3) {
    row.stride == 1 ? convolve_row<FixedWindow<3, 1>>(row) : convolve_row<FixedWindow<3, 2>>(row);
  } else if (width == 5) {
    row.stride == 1 ? convolve_row<FixedWindow<5, 1>>(row) : convolve_row<FixedWindow<5, 2>>(row);
  } else if (width == 7 && row.stride == 1) {
    convolve_row<FixedWindow<7, 1>>(row);
  } else {
    convolve_row<AnyWindow>(row);
  }
}

}  // namespace

void install_depthwise(Microkernels& table) { table.depthwise = depthwise; }

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_depthwise)
}
#endif
