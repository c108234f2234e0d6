#include "ops/vision/deform_conv.h"

#include <cmath>

#include "ops/conv.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

constexpr int64_t kPixelsAtOnce = 32;

void infer_deform_conv(ShapeContext& context) {
  context.require_float(kConvImage);
  for (size_t input = 1; input < context.input_count(); ++input) {
    if (context.has(input)) {
      context.require_like_first(input);
    }
  }
  const Dims output = conv_output(context, WindowKind::kForward);
  const Dims& weights = context.shape(kConvWeights);
  const Dim channels = context.shape(kConvImage)[1];
  const int64_t groups = context.attributes.integer("offset_group", 1);
  require(groups > 0 && (!channels.is_number() || channels.number() % groups == 0),
          "cannot divide {} channels into {} offset groups", channels, groups);
  Dims per_tap = output;
  per_tap[1] = product(weights.slice(2, weights.size())) * groups;
  context.require_shape(kDeformMask, per_tap);
  per_tap[1] = per_tap[1] * (std::ssize(output) - 2);
  context.require_shape(kDeformOffsets, per_tap);
  context.require_shape(kDeformBias, {output[1]});
  context.output().shape = output;
}

void run_deform_conv(KernelContext& context) {
  const Sizes& filter = context.input(kConvWeights).shape;
  const Sizes& shape = context.output().shape;
  const int64_t groups = context.attributes.integer("group", 1);
  const int64_t outputs = filter[0] / groups;
  const int64_t depth = element_count(filter.slice(1, filter.size()));
  const int64_t pixels = element_count(shape.slice(2, shape.size()));
  const int64_t blocks = ceil_div(pixels, kPixelsAtOnce);
  const DeformedColumns<double> columns(context);
  const auto* weights = context.read<double>(kConvWeights);
  const auto* bias = context.read<double>(kDeformBias);
  auto* result = context.stage<double>();
  auto* scratch = context.scratch<double>(depth * kPixelsAtOnce * context.pool.size());
  const std::span samplers = thread_states<Sampler<double>>(context);
  context.pool.run(shape[0] * groups * blocks, [&](int64_t task, int thread) {
    const int64_t group = task / blocks % groups;
    const ColumnBlock block{task / blocks / groups,
                            {group * filter[1], (group + 1) * filter[1]},
                            split_evenly(pixels, blocks, task % blocks),
                            kPixelsAtOnce};
    double* samples = scratch + thread * depth * kPixelsAtOnce;
    columns.write(block, samplers[thread], samples);
    for (int64_t channel = group * outputs; channel < (group + 1) * outputs; ++channel) {
      double* sums = result + (block.item * filter[0] + channel) * pixels + block.pixels.begin;
      std::fill_n(sums, block.pixels.size(), bias != nullptr ? bias[channel] : 0);
      for (int64_t row = 0; row < depth; ++row) {
        const double weight = weights[channel * depth + row];
        for (int64_t i = 0; i < block.pixels.size(); ++i) {
          sums[i] += weight * samples[row * kPixelsAtOnce + i];
        }
      }
    }
  });
  context.commit(result);
}

constexpr std::array kOps{OpDef{"DeformConv", {3, 5}, infer_deform_conv, run_deform_conv}};

/// The pixels on both sides of `x`, as far as they are in the picture.
template <class T>
void spread_linearly(T x, int64_t length, int64_t stride, Sampler<T>& sampler) {
  std::array<SampleTap<T>, 2> taps;
  size_t count = 0;
  if (x > -1 && x < static_cast<T>(length)) {
    const int64_t left = x < 0 ? -1 : static_cast<int64_t>(x);
    const T fraction = x - static_cast<T>(left);
    if (left >= 0 && left < length) {
      taps[count++] = {left * stride, 1 - fraction};
    }
    if (left + 1 < length) {
      taps[count++] = {(left + 1) * stride, fraction};
    }
  }
  sampler.spread({taps.data(), count});
}

}  // namespace

template <class T>
DeformedColumns<T>::DeformedColumns(const KernelContext& context)
    : axes_(conv_axes(context, WindowKind::kForward)),
      channels_(context.input(kConvImage).shape[1]),
      offset_groups_(context.attributes.integer("offset_group", 1)),
      image_(context.read<T>(kConvImage)),
      offsets_(context.read<T>(kDeformOffsets)),
      mask_(context.read<T>(kDeformMask)) {
  for (const WindowAxis& axis : axes_) {
    plane_ *= axis.input;
    taps_ *= axis.kernel;
    pixels_ *= axis.output;
  }
}

template <class T>
void DeformedColumns<T>::write(const ColumnBlock& block, Sampler<T>& sampler, T* target) const {
  const int64_t group_size = channels_ / offset_groups_;
  for (int64_t first = block.channels.begin; first < block.channels.end;) {
    const int64_t group = first / group_size;
    const int64_t end = std::min((group + 1) * group_size, block.channels.end);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      sampler.clear();
      add_samples((block.item * offset_groups_ + group) * taps_ + tap, block.pixels, sampler);
      sampler.sum({end - first, image_ + (block.item * channels_ + first) * plane_, plane_,
                   target + ((first - block.channels.begin) * taps_ + tap) * block.stride,
                   taps_ * block.stride});
    }
    first = end;
  }
}

template <class T>
void DeformedColumns<T>::add_samples(int64_t line, Range pixels, Sampler<T>& sampler) const {
  const size_t rank = axes_.size();
  const Sizes tap = unravel(axes_, &WindowAxis::kernel, line % taps_);
  Sizes position = unravel(axes_, &WindowAxis::output, pixels.begin);
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    const auto locate = [&](size_t index) {
      return static_cast<T>(axes_[index].locate(position[index], tap[index])) +
             offsets_[(line * rank + index) * pixels_ + pixel];
    };
    const T weight = mask_ != nullptr ? mask_[line * pixels_ + pixel] : 1;
    if (rank != 2 ||
        !sampler.add_inner_sample(locate(0), locate(1), {axes_[0].input, axes_[1].input}, weight)) {
      sampler.add_sample(weight);
      int64_t stride = 1;
      for (size_t index = rank; index-- > 0; stride *= axes_[index].input) {
        // In an empty picture, the taps would double with each axis up to the empty one.
        spread_linearly(locate(index), plane_ > 0 ? axes_[index].input : 0, stride, sampler);
      }
    }
    for (size_t index = rank; index-- > 0 && ++position[index] == axes_[index].output;) {
      position[index] = 0;
    }
  }
}

template class DeformedColumns<float>;
template class DeformedColumns<double>;

std::span<const OpDef> deform_conv_ops() { return kOps; }

}  // namespace tiercel
