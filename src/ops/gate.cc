#include "ops/gate.h"

#include "ops/activation.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_gate(ShapeContext& context) {
  infer_like_float_input(context);
  Dim& width = context.output().shape->back();
  width = floor_div(width, Dim(2));
}

void run_gate(KernelContext& context) {
  const Activation activation = fused_activation(context.attributes);
  const int64_t width = context.output().shape.back();
  const auto* input = context.read<double>(0);
  auto* output = context.stage<double>();
  for (int64_t i = 0, count = context.output().size(); i < count; ++i) {
    const double* gate = input + i + i / width * width;
    output[i] = activate(activation, *gate) * gate[width];
  }
  context.commit(output);
}

constexpr std::array kOps{OpDef{kGateOp, {1, 1}, infer_gate, run_gate}};

}  // namespace

std::span<const OpDef> gate_ops() { return kOps; }

}  // namespace tiercel
