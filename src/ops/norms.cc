#include "ops/norms.h"

#include "ops/activation.h"
#include "ops/loop_nest.h"
#include "ops/window.h"

namespace tiercel {
namespace {

/// Works on a copy that has ONNX's order of axes.
void run_with_channels_last(KernelContext& context, KernelFunction plain) {
  const Operand& input = context.input(0);
  const Sizes shape = ImageAxes<int64_t>::of(input.shape, true).in_order(false);
  const Sizes strides = ImageAxes<int64_t>::of(input.strides(), true).in_order(false);
  const Operand copy{input.dtype, shape, context.scratch<std::byte>(input.byte_size())};
  Operand result{input.dtype, shape, context.scratch<std::byte>(input.byte_size())};
  copy_strided(context.pool, input.dtype, shape, {input.data, strides},
               {copy.data, copy.strides()});
  context.run_on(copy, result, plain);
  copy_strided(context.pool, input.dtype, shape, {result.data, result.strides()},
               {context.output().data, strides});
}

}  // namespace

Dim channels_of_norm(const ShapeContext& context) {
  return context.attributes.flag(kChannelsLast) ? context.shape(0).back() : context.shape(0)[1];
}

void run_channel_norm_with(KernelContext& context, KernelFunction plain) {
  if (context.attributes.flag(kChannelsLast)) {
    run_with_channels_last(context, plain);
  } else {
    plain(context);
  }
  if (context.attributes.has(kFusedActivation)) {
    const Activation activation = fused_activation(context.attributes);
    const Operand& output = context.output();
    auto* values = context.scratch<double>(output.size());
    convert(output.dtype, output.data, DType::kFloat64, values, output.size());
    std::transform(values, values + output.size(), values,
                   [&](double x) { return activate(activation, x); });
    context.commit(values);
  }
}

}  // namespace tiercel
