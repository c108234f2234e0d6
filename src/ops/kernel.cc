#include "ops/kernel.h"

#include <array>

namespace tiercel {

void KernelContext::run_on(const Operand& input, Operand& output,
                           void (*kernel)(KernelContext&)) const {
  auto other_inputs = SmallVector<const Operand*>::from(inputs);
  other_inputs[0] = &input;
  const std::array other_outputs{&output};
  KernelContext other = *this;
  other.inputs = other_inputs;
  other.outputs = other_outputs;
  kernel(other);
}

}  // namespace tiercel
