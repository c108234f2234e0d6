// Integer convolutions and matrix products, with vector loops and constant weights packed once.
#include "ops/quantized/integer_product.h"

#include "cpu/kernels.h"
#include "microkernels/integer.h"
#include "ops/window.h"

namespace tiercel {
namespace {

class IntegerProductKernel final : public Kernel {
 public:
  IntegerProductKernel(const KernelRequest& request, const IntegerLoops& loops)
      : inputs_(quantized_inputs(request.node)),
        loops_(loops),
        is_conv_(is_integer_conv(request.node)),
        has_channels_last_(request.node.attributes.flag(kChannelsLast)) {
    const Node& node = request.node;
    const Tensor* weights = request.graph.constant(node.inputs[inputs_.weights]);
    const ValueId zero_points = node.input(inputs_.weight_zero);
    const Tensor* known_zero_points = request.graph.constant(zero_points);
    if (weights == nullptr || weights->size() == 0 || weights->shape().empty() ||
        (zero_points != kAbsent && known_zero_points == nullptr)) {
      return;
    }
    const Operand operand = Operand::of(*weights);
    const Operand zeros = zero_points != kAbsent ? Operand::of(*known_zero_points) : Operand{};
    const IntegerMatrices matrices =
        is_conv_ ? conv_matrices(node.attributes, operand) : matmul_matrices(operand);
    const WeightStore::Key key{
        &request.graph,
        {node.inputs[inputs_.weights], zero_points},
        fmt::format("integer {} in {} groups, as {} for {}", is_conv_ ? "filters" : "matrices",
                    node.attributes.integer("group", 1), describe_panels(loops_),
                    request.kernels.name)};
    packed_ = request.weights.get(key, matrices.packed_bytes(loops_), [&](std::byte* bytes) {
      matrices.pack(loops_, ThreadPool::serial(), zero_points != kAbsent ? &zeros : nullptr, bytes);
    });
  }

  std::string_view name() const override {
    return packed_ != nullptr ? "packed_integer_gemm" : "integer_gemm";
  }

  KernelTraits traits() const override {
    return {.packed_inputs = packed_ != nullptr ? 1U << inputs_.weights : 0,
            .pitched_inputs = has_channels_last_ ? 1U : 0,
            .pitched_output = has_channels_last_};
  }

  void run(KernelContext& context) const override {
    (is_conv_ ? run_integer_conv : run_integer_matmul)(context, {inputs_, loops_, packed_});
  }

 private:
  const QuantizedInputs& inputs_;
  IntegerLoops loops_;
  bool is_conv_;
  bool has_channels_last_;
  const std::byte* packed_ = nullptr;
};

}  // namespace

bool is_integer_conv(const Node& node) {
  return node.op == "QLinearConv" || node.op == "ConvInteger";
}

bool is_integer_product(const Node& node) {
  return is_integer_conv(node) || node.op == "QLinearMatMul" || node.op == "MatMulInteger";
}

std::unique_ptr<Kernel> make_integer_product(const KernelRequest& request) {
  const Node& node = request.node;
  if (!is_integer_product(node)) {
    return nullptr;
  }
  const std::optional<IntegerMicrokernels> loops = integer_microkernels(request.kernels);
  const auto holds_integers = [&](ValueId id) { return is_integer(request.graph.type(id).dtype); };
  const bool fits = loops && holds_integers(node.inputs[0]) &&
                    !is_minifloat(request.graph.type(node.outputs[0]).dtype) &&
                    holds_integers(node.inputs[quantized_inputs(node).weights]);
  return fits ? std::make_unique<IntegerProductKernel>(request, loops->products) : nullptr;
}

}  // namespace tiercel
