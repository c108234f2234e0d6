// GroupedMatMul on the microkernels. Constant weights are packed once.
#include "ops/grouped_matmul.h"

#include "cpu/kernels.h"
#include "cpu/vector_math.h"

namespace tiercel {
namespace {

class GroupedMatMulKernel final : public Kernel {
 public:
  explicit GroupedMatMulKernel(const KernelRequest& request)
      : math_(request.kernels), packed_(store(request)) {}

  std::string_view name() const override {
    return packed_ != nullptr ? "packed_experts" : "experts";
  }

  KernelTraits traits() const override {
    return {.packed_inputs = packed_ != nullptr ? 1U << kGroupedWeights : 0};
  }

  void run(KernelContext& context) const override { run_grouped_matmul(context, math_, packed_); }

 private:
  /// Null unless the weights are a constant with elements.
  const float* store(const KernelRequest& request) const {
    const ValueId source = request.node.inputs[kGroupedWeights];
    const Tensor* weights = request.graph.constant(source);
    if (weights == nullptr || weights->size() == 0) {
      return nullptr;
    }
    const Experts experts(request.node.attributes, weights->shape());
    const int64_t size = math_.packed_size(experts.depth, experts.columns);
    const auto fill = [&](float* packed) {
      const std::vector<float> floats = to_vector<float>(*weights);
      for (int64_t expert = 0; expert < experts.count; ++expert) {
        math_.pack(experts.matrix(floats.data(), expert), packed + expert * size);
      }
    };
    return store_floats(request, {source}, experts.is_transposed ? "transposed experts" : "experts",
                        checked_multiply(experts.count, size), fill);
  }

  VectorMath math_;
  const float* packed_;
};

}  // namespace

std::unique_ptr<Kernel> make_grouped_matmul(const KernelRequest& request) {
  return request.node.op == "GroupedMatMul" ? std::make_unique<GroupedMatMulKernel>(request)
                                            : nullptr;
}

}  // namespace tiercel
