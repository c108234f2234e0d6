// CausalConvWithState: a depthwise convolution along time that carries its last inputs from one
// run to the next. Import makes its activation a node of its own.
#include "ops/op_def.h"
#include "ops/shape_checks.h"

namespace tiercel {
namespace {

enum Input : size_t { kSignal, kWeights, kBias, kPastState };

void infer_causal_conv(ShapeContext& context) {
  require_narrow_float(context, 0);
  context.output().shape = context.shape(0);
  for (size_t input = 1; input < context.input_count(); ++input) {
    if (context.has(input)) {
      context.require_like_first(input);
    }
  }
  const Dims x = shape_of_rank(context, kSignal, 3);
  const Dim taps = shape_of_rank(context, kWeights, 3)[2];
  require(may_be_at_least(taps, 1), "expected a kernel of size 1 or more, found {}", taps);
  const int64_t dilation = context.attributes.integer("dilation", 1);
  require(dilation >= 1 && dilation <= INT32_MAX, "expected a dilation from 1 to {}, found {}",
          INT32_MAX, dilation);
  const Dims state{x[0], x[1], (taps - 1) * dilation};
  context.require_shape(kWeights, {x[1], 1, taps});
  context.require_shape(kBias, {x[1]});
  context.require_shape(kPastState, state);
  if (context.output_count() > 1) {
    context.output(1).shape = state;
  }
}

/// One channel of one item. `past` is null for zeros.
struct Channel {
  const float* past;
  int64_t carried;
  int64_t dilation;
  const float* signal;
  int64_t length;

  /// An element of the past and the signal, joined.
  float operator[](int64_t i) const {
    if (i >= carried) {
      return signal[i - carried];
    }
    return past != nullptr ? past[i] : 0;
  }

  void convolve(const float* weights, float bias, float* __restrict output) const {
    const int64_t taps = carried / dilation + 1;
    const int64_t reaching_back = std::min(carried, length);
    for (int64_t at = 0; at < reaching_back; ++at) {
      output[at] = bias;
      for (int64_t tap = 0; tap < taps; ++tap) {
        output[at] += weights[tap] * (*this)[at + tap * dilation];
      }
    }
    std::fill(output + reaching_back, output + length, bias);
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t at = carried; at < length; ++at) {
        output[at] += weights[tap] * signal[at - carried + tap * dilation];
      }
    }
  }
};

void run_causal_conv(KernelContext& context) {
  const Sizes& shape = context.input(kSignal).shape;
  const int64_t length = shape[2];
  const int64_t taps = context.input(kWeights).shape[2];
  const int64_t dilation = context.attributes.integer("dilation", 1);
  const int64_t carried = (taps - 1) * dilation;
  const auto* signal = context.read<float>(kSignal);
  const auto* weights = context.read<float>(kWeights);
  const auto* bias = context.read<float>(kBias);
  const auto* past = context.read<float>(kPastState);
  auto* output = context.stage<float>();
  float* present = context.outputs.size() > 1 ? context.stage<float>(1) : nullptr;
  context.pool.run_ranges(shape[0] * shape[1], (length + 1) * taps, [&](Range rows, int) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t index = row % shape[1];
      const Channel channel{past != nullptr ? past + row * carried : nullptr, carried, dilation,
                            signal + row * length, length};
      channel.convolve(weights + index * taps, bias != nullptr ? bias[index] : 0,
                       output + row * length);
      for (int64_t i = 0; present != nullptr && i < carried; ++i) {
        present[row * carried + i] = channel[length + i];
      }
    }
  });
  context.commit(output);
  if (present != nullptr) {
    context.commit(present, 1);
  }
}

constexpr std::array kOps{
    OpDef{"CausalConvWithState", {2, 4, 2}, infer_causal_conv, run_causal_conv}};

}  // namespace

std::span<const OpDef> causal_conv_ops() { return kOps; }

}  // namespace tiercel
