// Elementwise operators from 8-bit integers to 8-bit integers, which rewrites make of float ones
// between a DequantizeLinear and a QuantizeLinear.
#include "ops/quantized/byte_operators.h"

#include "ops/activation.h"
#include "ops/op_def.h"
#include "ops/quantized/integer_inputs.h"
#include "ops/quantized/quantize.h"

namespace tiercel {
namespace {

int32_t read_zero_point(const KernelContext& context, size_t input) {
  return context.has(input) ? context.values<int32_t>(input)[0] : 0;
}

void infer_byte_map(ShapeContext& context) {
  context.output() =
      Type::tensor(context.attributes.get<Tensor>(kByteTable).dtype(), context.type(0).shape);
}

void run_byte_map(KernelContext& context) {
  const auto* table =
      static_cast<const uint8_t*>(context.attributes.get<Tensor>(kByteTable).data());
  const auto* input = context.input(0).as<uint8_t>();
  std::transform(input, input + context.input(0).size(), context.output().as<uint8_t>(),
                 [&](uint8_t byte) { return table[byte]; });
}

void infer_byte_sum(ShapeContext& context) {
  context.require_shape(kByteSumSecond, context.shape(0));
  context.output() = Type::tensor(context.dtype(kByteSumOutput + 1), context.shape(0));
}

void run_byte_sum(KernelContext& context) {
  const ByteCoding first = read_coding(context, 0);
  const ByteCoding second = read_coding(context, kByteSumSecond);
  const Quantization result = read_quantization(context, kByteSumOutput);
  const auto* a = context.input(0).as<uint8_t>();
  const auto* b = context.input(kByteSumSecond).as<uint8_t>();
  std::transform(
      a, a + context.input(0).size(), b, context.output().as<uint8_t>(),
      [&](uint8_t x, uint8_t y) { return result.quantize(first.to_real(x) + second.to_real(y)); });
}

constexpr auto kOps = std::to_array<OpDef>({
    {kByteMapOp, {1, 1}, infer_byte_map, run_byte_map, kAnyRank | kExactTypes | kElementwise},
    {kByteSumOp, {8, 8}, infer_byte_sum, run_byte_sum, kExactTypes | kElementwise},
});

}  // namespace

bool converts_bytes(const Graph& graph, const Node& node) {
  const bool quantizes = node.op == kQuantizeTensorOp;
  if (!quantizes && node.op != kDequantizeTensorOp) {
    return false;
  }
  return holds_bytes(graph.type(quantizes ? node.outputs[0] : node.inputs[0])) &&
         graph.type(quantizes ? node.inputs[0] : node.outputs[0]).dtype == DType::kFloat32 &&
         precision_of(node.attributes, graph.type(node.inputs[1]).dtype) == DType::kFloat32;
}

ByteCoding read_coding(const KernelContext& context, size_t tensor) {
  const uint8_t flip = sign_flip(context.input(tensor).dtype);
  return {context.values<float>(tensor + 1)[0], read_zero_point(context, tensor + 2) + flip, flip};
}

Quantization read_quantization(const KernelContext& context, size_t scale_input) {
  const float scale = context.values<float>(scale_input)[0];
  const int32_t zero_point = read_zero_point(context, scale_input + 1);
  const auto low = static_cast<float>(-sign_flip(context.output().dtype) - zero_point);
  const Activation clamp = fused_activation(context.attributes);
  if (clamp.is_identity()) {
    return {scale, low, low + 255, zero_point};
  }
  return {scale, round_within(clamp.alpha / scale, low, low + 255),
          round_within(clamp.beta / scale, low, low + 255), zero_point};
}

std::span<const OpDef> byte_ops() { return kOps; }

}  // namespace tiercel
