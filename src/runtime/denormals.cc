#include "runtime/denormals.h"

#include <algorithm>

#include "ops/chain.h"
#include "ops/gate.h"
#include "ops/norms.h"
#include "ops/quantized/block_matmul.h"
#include "ops/quantized/quantize.h"
#include "ops/rotary_embedding.h"

namespace tiercel {
namespace {

constexpr auto kMultiplying = std::to_array<std::string_view>({"Attention",
                                                               "AveragePool",
                                                               "CausalConvWithState",
                                                               "Conv",
                                                               "ConvTranspose",
                                                               "DeformConv",
                                                               "GRU",
                                                               "LayerNormalization",
                                                               "LinearAttention",
                                                               "LSTM",
                                                               "MatMul",
                                                               "Mul",
                                                               "Resize",
                                                               "RMSNormalization",
                                                               "RNN",
                                                               "RotaryEmbedding",
                                                               kBlockMatMulOp,
                                                               kDequantizedMatMulOp,
                                                               kGateOp,
                                                               kSplitHeadsOp});

/// What else a recurrent cell is written with, whose state decays to denormals in silence.
constexpr auto kHarmless =
    std::to_array<std::string_view>({"Add", "Relu", "Sigmoid", "Sub", "Tanh"});

bool multiplies(std::string_view op) {
  return std::ranges::count(kMultiplying, op) > 0 || is_channel_norm(op);
}

}  // namespace

bool flushes_denormals(const Program& program, const Step& step) {
  if (step.place != Place::kHost || program.values[step.outputs[0]].type.dtype != DType::kFloat32) {
    return false;
  }
  if (step.definition->name != kChainOp) {
    return multiplies(step.definition->name);
  }
  bool has_product = false;
  for (const Link& link : step.attributes.prepared<Links>()) {
    if (multiplies(link.definition->name)) {
      has_product = true;
    } else if (std::ranges::count(kHarmless, link.definition->name) == 0) {
      return false;
    }
  }
  return has_product;
}

}  // namespace tiercel
