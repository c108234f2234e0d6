// Quantises float32 to 8-bit integers and back, which QDQ models do after every layer.
#include "cpu/kernels.h"
#include "microkernels/integer.h"
#include "ops/quantized/integer_product.h"
#include "ops/quantized/quantize.h"

namespace tiercel {
namespace {

// Threads share the work in whole cache lines of bytes.
constexpr int64_t kChunk = 256;

class Quantizer final : public Kernel {
 public:
  Quantizer(const IntegerMicrokernels& loops, bool quantizes)
      : loops_(loops), quantizes_(quantizes) {}

  std::string_view name() const override { return quantizes_ ? "quantize" : "dequantize"; }

  void run(KernelContext& context) const override {
    const Operand& input = context.input(0);
    const Operand& output = context.output();
    const uint8_t flip = sign_flip(quantizes_ ? output.dtype : input.dtype);
    const int32_t zero_point = context.has(2) ? context.values<int32_t>(2)[0] : 0;
    const ByteCoding coding{context.values<float>(1)[0], zero_point + flip, flip};
    const int64_t size = input.size();
    context.pool.run_ranges(ceil_div(size, kChunk), kChunk / 4, [&](Range chunks, int) {
      const int64_t first = chunks.begin * kChunk;
      const int64_t count = std::min(chunks.end * kChunk, size) - first;
      if (quantizes_) {
        loops_.quantize(coding, input.as<float>() + first, output.as<uint8_t>() + first, count);
      } else {
        loops_.dequantize(coding, input.as<uint8_t>() + first, output.as<float>() + first, count);
      }
    });
  }

 private:
  IntegerMicrokernels loops_;
  bool quantizes_;
};

}  // namespace

std::unique_ptr<Kernel> make_quantizer(const KernelRequest& request) {
  const Node& node = request.node;
  const bool quantizes = node.op == kQuantizeTensorOp;
  if (!quantizes && node.op != kDequantizeTensorOp) {
    return nullptr;
  }
  const auto dtype = [&](ValueId id) { return request.graph.type(id).dtype; };
  const DType narrow = dtype(quantizes ? node.outputs[0] : node.inputs[0]);
  const DType wide = dtype(quantizes ? node.inputs[0] : node.outputs[0]);
  const std::optional<IntegerMicrokernels> loops = integer_microkernels(request.kernels);
  const bool fits = loops && (narrow == DType::kUint8 || narrow == DType::kInt8) &&
                    wide == DType::kFloat32 &&
                    precision_of(node.attributes, dtype(node.inputs[1])) == DType::kFloat32;
  return fits ? std::make_unique<Quantizer>(*loops, quantizes) : nullptr;
}

}  // namespace tiercel
