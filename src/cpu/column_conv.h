// What the convolutions in ONNX's layout share. They take any number of axes, and weights that
// change from run to run, because the weights are the left matrix of the product, which is not
// packed.
#pragma once

#include <cstdint>

#include "microkernels/microkernels.h"
#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/vision/deform_conv.h"

namespace tiercel {

/// Rows of weights that make it worth reading a panel.
inline constexpr int64_t kBlockRows = 8 * kGemmRows;

struct ConvShape {
  ConvShape(const KernelContext& context, WindowKind kind)
      : axes(conv_axes(context, kind)),
        batch(context.output().shape[0]),
        groups(context.attributes.integer("group", 1)),
        inputs(context.input(kConvImage).shape[1] / groups),
        outputs(context.output().shape[1] / groups) {
    for (const WindowAxis& axis : axes) {
      output_pixels *= axis.output;
      // Without input channels there is nothing to read, however large picture and window are.
      input_pixels *= inputs > 0 ? axis.input : 0;
      taps *= inputs > 0 ? axis.kernel : 1;
    }
  }

  WindowAxes axes;
  int64_t batch;
  int64_t groups;
  /// The channels of one group.
  int64_t inputs;
  int64_t outputs;
  int64_t input_pixels = 1;
  int64_t output_pixels = 1;
  int64_t taps = 1;
};

/// Turns sums into activation(sum * scale + bias + addend). A channel is a row here, so the
/// microkernel's own epilogue, which has a bias for each column, does not serve.
class Finisher {
 public:
  Finisher(const Microkernels& kernels, const KernelContext& context, bool is_deformed)
      : kernels_(kernels),
        channels_(context.output().shape[1]),
        pixels_(context.output().size() / context.output().shape[0] / channels_),
        output_(context.output().as<float>()),
        scale_(is_deformed ? nullptr : context.read<float>(kConvScale)),
        bias_(context.read<float>(is_deformed ? size_t{kDeformBias} : size_t{kConvBias})),
        addend_(is_deformed ? nullptr : context.read<float>(kConvAddend)),
        activation_(fused_activation(context.attributes)) {}

  /// `planes` counts the channels of all items, and lies within one item.
  void finish(Range planes, Range pixels) const {
    const int64_t offset = planes.begin * pixels_ + pixels.begin;
    float* sums = output_ + offset;
    const auto apply = [&](BinaryKind kind, const BinaryBlock::Input& operand) {
      kernels_.binary(
          kind, {{sums, pixels_, false}, operand, sums, pixels_, planes.size(), pixels.size()});
    };
    if (scale_ != nullptr) {
      apply(BinaryKind::kMul, {scale_ + planes.begin % channels_, 1, true});
    }
    if (bias_ != nullptr) {
      apply(BinaryKind::kAdd, {bias_ + planes.begin % channels_, 1, true});
    }
    if (addend_ != nullptr) {
      apply(BinaryKind::kAdd, {addend_ + offset, pixels_, false});
    }
    for (int64_t row = 0; !activation_.is_identity() && row < planes.size(); ++row) {
      kernels_.activate(activation_, sums + row * pixels_, sums + row * pixels_, pixels.size());
    }
  }

 private:
  const Microkernels& kernels_;
  int64_t channels_;
  int64_t pixels_;
  float* output_;
  const float* scale_;
  const float* bias_;
  const float* addend_;
  Activation activation_;
};

}  // namespace tiercel
