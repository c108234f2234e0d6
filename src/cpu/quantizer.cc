// Quantises float32 to 8-bit integers and back, with a scale that is given or is taken from the
// tensor's own range.
#include <numeric>

#include "cpu/kernels.h"
#include "microkernels/integer.h"
#include "ops/quantized/byte_operators.h"
#include "ops/quantized/integer_inputs.h"
#include "ops/quantized/parameters.h"
#include "ops/quantized/quantize.h"

namespace tiercel {
namespace {

// Threads share the work in whole cache lines of bytes.
constexpr int64_t kChunk = 256;

void for_each_share(const KernelContext& context, FunctionRef<void(Range, int thread)> visit) {
  const int64_t size = context.input(0).size();
  context.pool.run_ranges(ceil_div(size, kChunk), kChunk / 4, [&](Range chunks, int thread) {
    visit({chunks.begin * kChunk, std::min(chunks.end * kChunk, size)}, thread);
  });
}

void quantize_with(const Quantization& quantization, const IntegerMicrokernels& loops,
                   const KernelContext& context) {
  for_each_share(context, [&](Range share, int) {
    loops.quantize(quantization, context.input(0).as<float>() + share.begin,
                   context.output().as<uint8_t>() + share.begin, share.size());
  });
}

void quantize(const IntegerMicrokernels& loops, const KernelContext& context) {
  quantize_with(read_quantization(context, 1), loops, context);
}

void dequantize(const IntegerMicrokernels& loops, const KernelContext& context) {
  const ByteCoding coding = read_coding(context, 0);
  for_each_share(context, [&](Range share, int) {
    loops.dequantize(coding, context.input(0).as<uint8_t>() + share.begin,
                     context.output().as<float>() + share.begin, share.size());
  });
}

RealRange joined(RealRange a, RealRange b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

void quantize_dynamically(const IntegerMicrokernels& loops, const KernelContext& context) {
  const std::span ranges(context.scratch<RealRange>(context.pool.size()), context.pool.size());
  std::ranges::fill(ranges, RealRange{});
  for_each_share(context, [&](Range share, int thread) {
    const float* values = context.input(0).as<float>() + share.begin;
    ranges[thread] = joined(ranges[thread], loops.range_with_zero(values, share.size()));
  });
  const RealRange range = std::accumulate(ranges.begin(), ranges.end(), RealRange{}, joined);
  const auto [scale, zero] = write_dynamic_parameters(context, range.low, range.high);
  quantize_with({scale, -zero, 255 - zero, static_cast<int32_t>(zero)}, loops, context);
}

class Quantizer final : public Kernel {
 public:
  using Function = void (*)(const IntegerMicrokernels&, const KernelContext&);

  Quantizer(const IntegerMicrokernels& loops, std::string_view name, Function function)
      : loops_(loops), name_(name), function_(function) {}

  std::string_view name() const override { return name_; }
  void run(KernelContext& context) const override { function_(loops_, context); }

 private:
  IntegerMicrokernels loops_;
  std::string_view name_;
  Function function_;
};

}  // namespace

std::unique_ptr<Kernel> make_quantizer(const KernelRequest& request) {
  const Node& node = request.node;
  const bool is_dynamic = node.op == "DynamicQuantizeLinear";
  if (!is_dynamic && !converts_bytes(request.graph, node)) {
    return nullptr;
  }
  const std::optional<IntegerMicrokernels> loops = integer_microkernels(request.kernels);
  if (!loops) {
    return nullptr;
  }
  if (is_dynamic) {
    return std::make_unique<Quantizer>(*loops, "quantize_dynamically", quantize_dynamically);
  }
  return node.op == kQuantizeTensorOp
             ? std::make_unique<Quantizer>(*loops, "quantize", quantize)
             : std::make_unique<Quantizer>(*loops, "dequantize", dequantize);
}

}  // namespace tiercel
