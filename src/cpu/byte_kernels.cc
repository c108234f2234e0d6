// Kernels from 8-bit integers to 8-bit integers that make no products: tables, sums and max pools.
#include "cpu/kernels.h"
#include "microkernels/integer.h"
#include "ops/quantized/byte_operators.h"
#include "ops/quantized/integer_inputs.h"
#include "ops/window.h"

namespace tiercel {
namespace {

// The elements that are worked on at once, which stay in the level 1 cache even as floats.
constexpr int64_t kChunk = 2048;
constexpr KernelTraits kPitched{.pitched_inputs = 1, .pitched_output = true};

class ByteMap final : public Kernel {
 public:
  explicit ByteMap(const IntegerMicrokernels& loops) : look_up_(loops.look_up) {}

  std::string_view name() const override { return "byte_map"; }
  KernelTraits traits() const override { return kPitched; }

  void run(KernelContext& context) const override {
    const Operand& input = context.input(0);
    const Operand& output = context.output();
    const auto* table =
        static_cast<const uint8_t*>(context.attributes.get<Tensor>(kByteTable).data());
    // Dense tensors are one row, which is then cut up.
    const bool is_dense = input.pitch == 0 && output.pitch == 0;
    const int64_t width = is_dense ? 1 : input.shape.back();
    const int64_t input_stride = is_dense ? 1 : input.row_stride();
    const int64_t output_stride = is_dense ? 1 : output.row_stride();
    context.pool.run_ranges(input.size() / width, width, [&](Range rows, int) {
      look_up_(table, {input.as<uint8_t>() + rows.begin * input_stride, input_stride,
                       output.as<uint8_t>() + rows.begin * output_stride, output_stride,
                       is_dense ? 1 : rows.size(), is_dense ? rows.size() : width});
    });
  }

 private:
  void (*look_up_)(const uint8_t*, const ByteBlock&);
};

class ByteSum final : public Kernel {
 public:
  ByteSum(const Microkernels& kernels, const IntegerMicrokernels& loops)
      : kernels_(kernels), loops_(loops) {}

  std::string_view name() const override { return "byte_sum"; }
  KernelTraits traits() const override { return {.overwritable_inputs = 1 | 1U << kByteSumSecond}; }

  void run(KernelContext& context) const override {
    const std::array codings{read_coding(context, 0), read_coding(context, kByteSumSecond)};
    const Quantization result = read_quantization(context, kByteSumOutput);
    const int64_t size = context.output().size();
    context.pool.run_ranges(ceil_div(size, kChunk), kChunk, [&](Range chunks, int) {
      alignas(64) std::array<float, kChunk> a;
      alignas(64) std::array<float, kChunk> b;
      for (int64_t at = chunks.begin * kChunk; at < chunks.end * kChunk; at += kChunk) {
        const int64_t count = std::min(kChunk, size - at);
        loops_.dequantize(codings[0], context.input(0).as<uint8_t>() + at, a.data(), count);
        loops_.dequantize(codings[1], context.input(kByteSumSecond).as<uint8_t>() + at, b.data(),
                          count);
        kernels_.binary(BinaryKind::kAdd,
                        {{a.data(), 0, false}, {b.data(), 0, false}, a.data(), 0, 1, count});
        loops_.quantize(result, a.data(), context.output().as<uint8_t>() + at, count);
      }
    });
  }

 private:
  const Microkernels& kernels_;
  IntegerMicrokernels loops_;
};

/// Starts a block of pixels at the lowest value, and raises it to each tap in turn.
class BytePool final : public Kernel {
 public:
  BytePool(const IntegerMicrokernels& loops, DType dtype)
      : raise_(dtype == DType::kInt8 ? loops.raise_signed : loops.raise_unsigned) {}

  std::string_view name() const override { return "byte_max_pool"; }
  KernelTraits traits() const override { return {.pitched_inputs = 1}; }

  void run(KernelContext& context) const override {
    const Operand& input = context.input(0);
    const auto in = ImageAxes<int64_t>::of(input.shape, true);
    const auto out = ImageAxes<int64_t>::of(context.output().shape, true);
    const std::span<const int64_t> kernel = context.attributes.integers("kernel_shape");
    const WindowAxes axes = resolve_axes(context.attributes, in.spatial, out.spatial, kernel);
    const int64_t taps = element_count(Sizes::from(kernel));
    const int64_t pixels = element_count(out.spatial);
    const int64_t blocks = std::min(ceil_div(pixels * in.channels, 4 * kChunk), pixels);
    const int64_t stride = input.row_stride();
    context.pool.run_ranges(in.batch * blocks, kChunk, [&](Range tasks, int) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const Range block = split_evenly(pixels, blocks, task % blocks);
        const auto* picture =
            input.as<uint8_t>() + task / blocks * element_count(in.spatial) * stride;
        auto* result = context.output().as<uint8_t>() + task / blocks * pixels * in.channels;
        std::fill_n(result + block.begin * in.channels, block.size() * in.channels,
                    sign_flip(input.dtype));
        for (int64_t tap = 0; tap < taps; ++tap) {
          for_each_tap_run(axes, tap, block, [&](const TapRun& run) {
            raise_({picture + run.element * stride, axes.back().stride * stride,
                    result + run.position * in.channels, in.channels, run.count, in.channels});
          });
        }
      }
    });
  }

 private:
  void (*raise_)(const ByteBlock&);
};

}  // namespace

bool is_byte_pool(const Graph& graph, const Node& node) {
  // Each tap is a pass, even one in the padding, so the window must be of a modest size.
  constexpr int64_t kLongestSide = 32;
  const auto is_modest = [](int64_t side) { return side <= kLongestSide; };
  if (node.op != "MaxPool" || node.outputs.size() != 1) {
    return false;
  }
  const Type& input = graph.type(node.inputs[0]);
  return holds_bytes(input) && (input.has_rank(3) || input.has_rank(4)) &&
         std::ranges::all_of(node.attributes.integers("kernel_shape"), is_modest);
}

std::unique_ptr<Kernel> make_byte_kernel(const KernelRequest& request) {
  const Node& node = request.node;
  const bool pools = is_byte_pool(request.graph, node) && node.attributes.flag(kChannelsLast);
  if (!pools && node.op != kByteMapOp && node.op != kByteSumOp) {
    return nullptr;
  }
  const std::optional<IntegerMicrokernels> loops = integer_microkernels(request.kernels);
  if (!loops) {
    return nullptr;
  }
  if (pools) {
    return std::make_unique<BytePool>(*loops, request.graph.type(node.inputs[0]).dtype);
  }
  if (node.op == kByteMapOp) {
    return std::make_unique<ByteMap>(*loops);
  }
  return std::make_unique<ByteSum>(request.kernels, *loops);
}

}  // namespace tiercel
