// Depthwise convolution: a vector of channels, for several neighbouring pixels at once.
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
/// that use it.
template <int kWidth, int kStride>
class FixedWindow {
 public:
  HWY_INLINE FixedWindow(const DepthwiseRow& row, const Run& run) {
    const int64_t begin = HWY_MAX(-run.origin, 0);
    const int64_t end = HWY_MIN(row.input_width - run.origin, (run.count - 1) * kStride + kWidth);
    inside_ = begin < end ? (1U << end) - (1U << begin) : 0;
  }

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
      if (HWY_LIKELY(inside_ & (1U << column))) {
        const Vector value = access.read(input);
        TIERCEL_UNROLL
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int tap = column - pixel * kStride;
          if (tap >= 0 && tap < kWidth) {
            sums[pixel] = hn::MulAdd(value, weight[tap], sums[pixel]);
          }
        }
      }
      input += row.input_stride;
    }
  }

 private:
  /// A bit for each column from the origin on that is in the input, and is needed.
  uint32_t inside_;
};

class AnyWindow {
 public:
  HWY_INLINE AnyWindow(const DepthwiseRow& /*row*/, const Run& run) : origin_(run.origin) {}

  template <class Access>
  HWY_INLINE void add_row(const DepthwiseRow& row, const float* input, const float* weights,
                          int64_t tap_stride, Vector (&sums)[kPixels], Access access) const {
    for (int64_t tap = 0; tap < row.kernel_width; ++tap) {
      const Vector weight = load(weights + tap * tap_stride);
      TIERCEL_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int64_t column = tap * row.dilation + pixel * row.stride;
        if (static_cast<uint64_t>(origin_ + column) < static_cast<uint64_t>(row.input_width)) {
          sums[pixel] = hn::MulAdd(access.read(input + column * row.input_stride), weight, sums[pixel]);
        }
      }
    }
  }

 private:
  int64_t origin_;
};

template <class Window, class Access>
HWY_INLINE void convolve_channels(const DepthwiseRow& row, const Run& run, const Window& window,
                                  int64_t channel, Access access) {
  const int64_t tap_stride = (row.channels + kLanes - 1) / kLanes * kLanes;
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
  float* output = row.output + run.first * row.output_stride + channel;
  TIERCEL_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    if (pixel < run.count) {
      finish(sums[pixel], row.epilogue, (run.first + pixel) * row.epilogue.addend_stride + channel,
             output, access);
      output += row.output_stride;
    }
  }
}

template <class Window>
HWY_NOINLINE void convolve_row(const DepthwiseRow& given) {
  const DepthwiseRow row = given;
  for (int64_t first = 0; first < row.output_width; first += kPixels) {
    const Run run{first, HWY_MIN(kPixels, row.output_width - first), first * row.stride - row.pad};
    const Window window(row, run);
    int64_t channel = 0;
    for (; channel + kLanes <= row.channels; channel += kLanes) {
      convolve_channels(row, run, window, channel, Whole{});
    }
    if (channel < row.channels) {
      convolve_channels(row, run, window, channel, Part{row.channels - channel});
    }
  }
}

void depthwise(const DepthwiseRow& row) {
  const int64_t width = row.dilation == 1 && row.stride <= 2 ? row.kernel_width : 0;
  if (width == 3) {
    row.stride == 1 ? convolve_row<FixedWindow<3, 1>>(row) : convolve_row<FixedWindow<3, 2>>(row);
  } else if (width == 5) {
    row.stride == 1 ? convolve_row<FixedWindow<5, 1>>(row) : convolve_row<FixedWindow<5, 2>>(row);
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
