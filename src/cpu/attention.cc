// Attention on the microkernels.
#include "ops/attention.h"

#include "cpu/kernels.h"
#include "cpu/vector_math.h"

namespace tiercel {
namespace {

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const Microkernels& kernels) : math_(kernels) {}

  std::string_view name() const override { return "attention"; }
  void run(KernelContext& context) const override { run_attention(context, math_); }

 private:
  VectorMath math_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention(const KernelRequest& request) {
  return request.node.op == "Attention" ? std::make_unique<AttentionKernel>(request.kernels)
                                        : nullptr;
}

}  // namespace tiercel
