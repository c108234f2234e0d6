#include "cuda/kernels/any_number.cuh"
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/elementwise_opcodes.cuh"
#include "cuda/kernels/gate.h"
#include "cuda/kernels/launch.cuh"

namespace tiercel::cuda {
namespace {

/// Epilogues do without the kinds that are added here, whose code is long.
__device__ float activated_by_any(const Activation& activation, float x) {
  switch (activation.kind) {
    case ActivationKind::kGelu:
      return elementwise::gelu(x);
    case ActivationKind::kTanhGelu:
      return elementwise::tanh_gelu(x);
    case ActivationKind::kElu:
      return activation.beta * (x < 0 ? activation.alpha * expm1f(x) : x);
    case ActivationKind::kMish:
      return elementwise::mish(x);
    default:
      return activated(activation, x);
  }
}

struct ApplyGate {
  Gate gate;
  Divisor columns;

  __device__ void operator()(uint32_t index) const {
    const uint32_t first = index + columns.quotient(index) * columns.value();
    const float left = load_floats<1>(gate.dtype, gate.input, first).items[0];
    const float right = load_floats<1>(gate.dtype, gate.input, first + columns.value()).items[0];
    store_floats<1>(gate.dtype, gate.output, index,
                    {activated_by_any(gate.activation, left) * right});
  }
};

}  // namespace

void launch_gate(const Queue& queue, const Gate& gate) {
  launch_each(queue, gate.rows * gate.columns, ApplyGate{gate, Divisor(gate.columns)});
}

}  // namespace tiercel::cuda
