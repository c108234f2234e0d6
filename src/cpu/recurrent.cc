// RNN, GRU and LSTM on the microkernels. Constant weights are packed once.
#include "ops/recurrent.h"

#include "cpu/kernels.h"
#include "cpu/vector_math.h"

namespace tiercel {
namespace {

class RecurrentKernel final : public Kernel {
 public:
  explicit RecurrentKernel(const KernelRequest& request)
      : math_(request.kernels),
        weights_{store(request, kRecurrentInputWeights), store(request, kRecurrentStateWeights)} {}

  std::string_view name() const override {
    return weights_.state != nullptr ? "packed_recurrent" : "recurrent";
  }

  KernelTraits traits() const override {
    return {.packed_inputs = (weights_.input != nullptr ? 1U << kRecurrentInputWeights : 0) |
                             (weights_.state != nullptr ? 1U << kRecurrentStateWeights : 0)};
  }

  void run(KernelContext& context) const override { run_recurrent(context, math_, weights_); }

 private:
  /// Null unless the input is a constant with elements.
  const float* store(const KernelRequest& request, RecurrentInput input) const {
    const ValueId source = request.node.inputs[input];
    const Tensor* weights = request.graph.constant(source);
    if (weights == nullptr || weights->size() == 0) {
      return nullptr;
    }
    const auto& options = request.node.attributes.prepared<RecurrentOptions>();
    const RecurrentPacking<float> packing(math_, options);
    const std::string form = fmt::format("{} input {} with linear_before_reset {}", request.node.op,
                                         static_cast<size_t>(input), options.linear_before_reset);
    return store_floats(
        request, {source}, form, packing.size(input, weights->shape()), [&](float* packed) {
          packing.pack(input, weights->shape(), to_vector<float>(*weights).data(), packed);
        });
  }

  VectorMath math_;
  PackedRecurrentWeights<float> weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_recurrent(const KernelRequest& request) {
  const std::string_view op = request.node.op;
  return op == "RNN" || op == "GRU" || op == "LSTM" ? std::make_unique<RecurrentKernel>(request)
                                                    : nullptr;
}

}  // namespace tiercel
