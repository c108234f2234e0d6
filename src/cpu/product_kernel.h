// What the kernels of MatMul and of its quantised form share: the bias, addend and activation.
#pragma once

#include "cpu/kernels.h"
#include "cpu/output.h"
#include "ops/activation.h"
#include "ops/matmul.h"

namespace tiercel {

class ProductKernel : public Kernel {
 protected:
  explicit ProductKernel(const KernelRequest& request)
      : kernels_(request.kernels), activation_(fused_activation(request.node.attributes)) {
    if (request.graph.constant(request.node.input(kMatMulBias)) != nullptr) {
      bias_ = store_bias(request, request.node.inputs[kMatMulBias]);
    }
  }

  /// `takes_pitches` is for one matrix of weights, which makes rows of all other axes.
  KernelTraits traits_with(uint32_t packed_inputs, bool takes_pitches) const {
    return {.packed_inputs = packed_inputs | (bias_ != nullptr ? 1U << kMatMulBias : 0),
            .overwritable_inputs = 1U << kMatMulAddend,
            .pitched_inputs = takes_pitches ? 1U | 1U << kMatMulAddend : 0,
            .pitched_output = takes_pitches};
  }

  FusedOutput fused_output(const KernelContext& context, int64_t columns) const {
    const auto stride = [&](const Operand& rows) { return rows.pitch != 0 ? rows.pitch : columns; };
    FusedOutput output{.data = context.output().as<float>(),
                       .stride = stride(context.output()),
                       .bias = bias_,
                       .activation = activation_};
    if (bias_ == nullptr && context.has(kMatMulBias)) {
      auto* padded = context.scratch<float>(columns + kernels_.lanes);
      std::fill_n(std::copy_n(context.input(kMatMulBias).as<float>(), columns, padded),
                  kernels_.lanes, 0.0F);
      output.bias = padded;
    }
    if (context.has(kMatMulAddend)) {
      output.addend = context.input(kMatMulAddend).as<float>();
      output.addend_stride = stride(context.input(kMatMulAddend));
    }
    return output;
  }

  const Microkernels& kernels_;

 private:
  Activation activation_;
  const float* bias_ = nullptr;
};

}  // namespace tiercel
