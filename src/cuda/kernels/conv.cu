#include "cuda/kernels/conv.h"
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"

namespace tiercel::cuda {
namespace {

/// Stores the results of `kCount` sums, from element `first` of the output, which is in `column`.
template <class T, int kCount>
__device__ void finish(const Epilogue& job, Pack<float, kCount> sums, uint32_t first,
                       uint32_t column) {
  Pack<T, kCount> results{};
  if (job.addend != nullptr) {
    results = load_pack<kCount>(static_cast<const T*>(job.addend) + first);
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float scale = job.scale != nullptr ? job.scale[column + i] : 1;
    const float bias = job.bias != nullptr ? job.bias[column + i] : 0;
    const float value = sums.items[i] * scale + bias + to_float(results.items[i]);
    results.items[i] = from_float<T>(activated(job.activation, value));
  }
  store_pack(static_cast<T*>(job.output) + first, results);
}

/// Neighbouring threads take neighbouring channels of one pixel, so they read the same inputs or
/// adjacent ones.
template <class T>
struct Direct {
  DirectConv job;
  Divisor channels;
  Divisor group_outputs;
  Divisor depth;
  Divisor height;
  Divisor width;

  /// The input that an output meets through a tap, or -1.
  __device__ int64_t source(const ConvAxis& axis, int64_t output, int64_t tap) const {
    int64_t at = output * axis.stride + tap * axis.dilation - axis.pad;
    if (job.is_transposed) {
      const int64_t spread = output + axis.pad - tap * axis.dilation;
      at = spread >= 0 && spread % axis.stride == 0 ? spread / axis.stride : -1;
    }
    return at >= 0 && at < axis.input ? at : -1;
  }

  /// Sums over a row of the window. Both pointers are at the start of their rows.
  __device__ float sum_row(const T* inputs, const T* weights, int64_t x) const {
    const FilterStrides& strides = job.filter_strides;
    float sum = 0;
    for (int64_t tap = 0; tap < job.axes[2].kernel; ++tap) {
      const int64_t at = source(job.axes[2], x, tap);
      for (int64_t i = 0; at >= 0 && i < job.group_inputs; ++i) {
        sum += to_float(inputs[at * job.groups * job.group_inputs + i]) *
               to_float(weights[tap * strides.tap + i * strides.input]);
      }
    }
    return sum;
  }

  __device__ void operator()(uint32_t index) const {
    uint32_t item = index;
    const uint32_t channel = channels.split(item);
    const uint32_t x = width.split(item);
    const uint32_t y = height.split(item);
    const uint32_t z = depth.split(item);
    uint32_t group = channel;
    const uint32_t member = group_outputs.split(group);
    const FilterStrides& strides = job.filter_strides;
    const T* image = static_cast<const T*>(job.image) + group * job.group_inputs;
    const T* filter =
        static_cast<const T*>(job.filter) + group * strides.group + member * strides.output;
    const int64_t row_size = job.axes[2].input * job.groups * job.group_inputs;
    float sum = 0;
    for (int64_t tap_z = 0; tap_z < job.axes[0].kernel && row_size > 0; ++tap_z) {
      const int64_t at_z = source(job.axes[0], z, tap_z);
      for (int64_t tap_y = 0; at_z >= 0 && tap_y < job.axes[1].kernel; ++tap_y) {
        if (const int64_t at_y = source(job.axes[1], y, tap_y); at_y >= 0) {
          const int64_t row = (item * job.axes[0].input + at_z) * job.axes[1].input + at_y;
          const int64_t tap = (tap_z * job.axes[1].kernel + tap_y) * job.axes[2].kernel;
          sum += sum_row(image + row * row_size, filter + tap * strides.tap, x);
        }
      }
    }
    finish<T, 1>(job.epilogue, {sum}, index, channel);
  }
};

/// A ConvAxis in 32 bits.
struct PlaneAxis {
  explicit PlaneAxis(const ConvAxis& axis)
      : output(axis.output),
        input(static_cast<uint32_t>(axis.input)),
        stride(static_cast<uint32_t>(axis.stride)),
        dilation(static_cast<uint32_t>(axis.dilation)),
        pad(static_cast<uint32_t>(axis.pad)) {}

  Divisor output;
  uint32_t input;
  uint32_t stride;
  uint32_t dilation;
  uint32_t pad;
};

/// Each thread takes `kCount` channels of one pixel. A small layer's time is that of its loads, so
/// those of several taps are started before the first is used.
template <class T, int kCount>
struct Depthwise {
  static constexpr int kThreads = 128;
  static constexpr int kTapsAtOnce = 9;

  Epilogue epilogue;
  const T* image;
  const T* filter;
  PlaneAxis y;
  PlaneAxis x;
  Divisor packs_per_pixel;
  Divisor kernel_width;
  uint32_t taps;
  uint32_t count;

  __device__ void operator()() const {
    const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
    if (index >= count) {
      return;
    }
    const uint32_t channels = packs_per_pixel.value() * kCount;
    uint32_t item = index;
    const uint32_t channel = packs_per_pixel.split(item) * kCount;
    // A position before the image wraps round, and so counts as one beyond it.
    const uint32_t left = x.output.split(item) * x.stride - x.pad;
    const uint32_t top = y.output.split(item) * y.stride - y.pad;
    Pack<float, kCount> sums{};
    for (uint32_t first = 0; first < taps; first += kTapsAtOnce) {
      Pack<T, kCount> inputs[kTapsAtOnce] = {};
      Pack<T, kCount> weights[kTapsAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kTapsAtOnce; ++i) {
        const uint32_t tap = first + i;
        uint32_t tap_y = tap;
        const uint32_t at_x = left + kernel_width.split(tap_y) * x.dilation;
        const uint32_t at_y = top + tap_y * y.dilation;
        if (tap < taps && at_x < x.input && at_y < y.input) {
          const uint32_t pixel = (item * y.input + at_y) * x.input + at_x;
          inputs[i] = load_pack<kCount>(image + (pixel * channels + channel));
          weights[i] = load_pack<kCount>(filter + (tap * channels + channel));
        }
      }
#pragma unroll
      for (int i = 0; i < kTapsAtOnce; ++i) {
#pragma unroll
        for (int lane = 0; lane < kCount; ++lane) {
          sums.items[lane] += to_float(inputs[i].items[lane]) * to_float(weights[i].items[lane]);
        }
      }
    }
    finish<T, kCount>(epilogue, sums, index * kCount, channel);
  }
};

template <class T, int kCount>
void launch_depthwise_packs(const Queue& queue, const DirectConv& conv) {
  using Body = Depthwise<T, kCount>;
  const int64_t packs = conv.groups / kCount;
  const Body body{conv.epilogue,
                  static_cast<const T*>(conv.image),
                  static_cast<const T*>(conv.filter),
                  PlaneAxis(conv.axes[1]),
                  PlaneAxis(conv.axes[2]),
                  Divisor(packs),
                  Divisor(conv.axes[2].kernel),
                  static_cast<uint32_t>(conv.axes[1].kernel * conv.axes[2].kernel),
                  static_cast<uint32_t>(conv.epilogue.rows * packs)};
  launch(queue, dim3(blocks_for(body.count, Body::kThreads)), body);
}

template <class T>
struct ResizeRows {
  Epilogue job;
  Divisor columns;
  uint32_t sum_columns;

  __device__ void operator()(uint32_t index) const {
    uint32_t row = index;
    const uint32_t column = columns.split(row);
    const T* sums = static_cast<const T*>(job.sums) + row * sum_columns;
    finish<T, 1>(job, {column < sum_columns ? to_float(sums[column]) : 0}, index, column);
  }
};

template <class T>
struct PackFilter {
  FilterPacking packing;
  Divisor padded_inner;
  Divisor taps;
  const T* weights;
  T* packed;

  __device__ void operator()(uint32_t index) const {
    uint32_t outer = index;
    const uint32_t inner = padded_inner.split(outer);
    const uint32_t tap = taps.split(outer);
    packed[index] = outer < packing.outer && inner < packing.inner
                        ? weights[(outer * packing.inner + inner) * packing.taps + tap]
                        : from_float<T>(0);
  }
};

struct WidenBias {
  const __half* bias;
  float* widened;

  __device__ void operator()(uint32_t index) const { widened[index] = to_float(bias[index]); }
};

}  // namespace

void launch_direct_conv(const Queue& queue, const DirectConv& conv) {
  const int64_t channels = conv.epilogue.columns;
  with_stored_float(conv.epilogue.dtype, [&]<class T>(T) {
    launch_each(queue, conv.epilogue.rows * channels,
                Direct<T>{conv, Divisor(channels), Divisor(channels / conv.groups),
                          Divisor(conv.axes[0].output), Divisor(conv.axes[1].output),
                          Divisor(conv.axes[2].output)});
  });
}

void launch_depthwise_conv(const Queue& queue, const DirectConv& conv) {
  with_stored_float(conv.epilogue.dtype, [&]<class T>(T) {
    if (conv.groups % 4 == 0) {
      launch_depthwise_packs<T, 4>(queue, conv);
    } else {
      launch_depthwise_packs<T, 1>(queue, conv);
    }
  });
}

void launch_resized_epilogue(const Queue& queue, const Epilogue& epilogue, int64_t sum_columns) {
  with_stored_float(epilogue.dtype, [&]<class T>(T) {
    launch_each(
        queue, epilogue.rows * epilogue.columns,
        ResizeRows<T>{epilogue, Divisor(epilogue.columns), static_cast<uint32_t>(sum_columns)});
  });
}

void launch_filter_packing(const Queue& queue, const FilterPacking& packing, DType dtype,
                           const void* weights, void* packed) {
  with_stored_float(dtype, [&]<class T>(T) {
    launch_each(queue, packing.packed_size(),
                PackFilter<T>{packing, Divisor(packing.padded_inner), Divisor(packing.taps),
                              static_cast<const T*>(weights), static_cast<T*>(packed)});
  });
}

void launch_bias_widening(const Queue& queue, int64_t count, const void* bias, float* widened) {
  launch_each(queue, count, WidenBias{static_cast<const __half*>(bias), widened});
}

}  // namespace tiercel::cuda
