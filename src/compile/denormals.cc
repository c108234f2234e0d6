#include "compile/denormals.h"

#include <algorithm>
#include <cmath>

#include "ops/chain.h"
#include "ops/gate.h"
#include "ops/norms.h"
#include "ops/op_def.h"
#include "ops/quantized/block_matmul.h"
#include "ops/quantized/quantize.h"
#include "ops/rotary_embedding.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

constexpr auto kMultiplying = std::to_array<std::string_view>({"Attention",
                                                               "AveragePool",
                                                               "CausalConvWithState",
                                                               "Conv",
                                                               "ConvTranspose",
                                                               "DeformConv",
                                                               "GroupedMatMul",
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

bool is_product(const Node& node) {
  if (node.op != kChainOp) {
    return multiplies(node.op);
  }
  bool has_product = false;
  for (const Link& link : node.attributes.prepared<Links>()) {
    if (multiplies(link.definition->name)) {
      has_product = true;
    } else if (std::ranges::count(kHarmless, link.definition->name) == 0) {
      return false;
    }
  }
  return has_product;
}

bool is_denormal(float value) { return std::fpclassify(value) == FP_SUBNORMAL; }

/// An epsilon, or the bound of a fused Max or Clip.
bool holds_denormal(const Attributes::Entry& attribute) {
  if (const auto* activation = std::get_if<Activation>(&attribute.second)) {
    return is_denormal(activation->alpha) || is_denormal(activation->beta);
  }
  const auto* number = std::get_if<float>(&attribute.second);
  return number != nullptr && is_denormal(*number);
}

/// A scalar, or the bias that a fusion has spread one into. Trained weights differ from end to end.
bool repeats_denormal(const Tensor* constant) {
  if (constant == nullptr || constant->dtype() != DType::kFloat32 || constant->size() == 0 ||
      (constant->size() > 1 && constant->shape().size() > 1)) {
    return false;
  }
  const auto* bytes = static_cast<const std::byte*>(constant->data());
  const auto first = element_as<float>(DType::kFloat32, bytes);
  return is_denormal(first) &&
         first == element_as<float>(DType::kFloat32, bytes + constant->byte_size() - sizeof(float));
}

}  // namespace

bool flushes_denormals(const Graph& graph, const Node& node) {
  const auto is_epsilon = [&](ValueId input) { return repeats_denormal(graph.constant(input)); };
  return node.place == Place::kHost && graph.type(node.outputs[0]).dtype == DType::kFloat32 &&
         is_product(node) && std::ranges::none_of(node.attributes.entries(), holds_denormal) &&
         std::ranges::none_of(node.inputs, is_epsilon);
}

}  // namespace tiercel
