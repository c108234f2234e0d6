// The gate of a feed-forward block, on pieces of rows that stay in the level 1 cache.
#include "ops/gate.h"

#include "cpu/kernels.h"
#include "ops/activation.h"

namespace tiercel {
namespace {

constexpr int64_t kPiece = 1024;

class GateKernel final : public Kernel {
 public:
  explicit GateKernel(const KernelRequest& request)
      : kernels_(request.kernels), activation_(fused_activation(request.node.attributes)) {}

  std::string_view name() const override { return "gate"; }

  void run(KernelContext& context) const override {
    const int64_t width = context.output().shape.back();
    const int64_t pieces = ceil_div(width, kPiece);
    const int64_t tasks = context.output().size() / width * pieces;
    context.pool.run_ranges(tasks, 2 * std::min(width, kPiece), [&](Range range, int) {
      for (int64_t task = range.begin; task < range.end; ++task) {
        const int64_t first = task % pieces * kPiece;
        const int64_t count = std::min(kPiece, width - first);
        const float* gate = context.input(0).as<float>() + task / pieces * 2 * width + first;
        float* output = context.output().as<float>() + task / pieces * width + first;
        kernels_.activate(activation_, gate, output, count);
        kernels_.binary(BinaryKind::kMul,
                        {{output, 0, false}, {gate + width, 0, false}, output, 0, 1, count});
      }
    });
  }

 private:
  const Microkernels& kernels_;
  Activation activation_;
};

}  // namespace

std::unique_ptr<Kernel> make_gate(const KernelRequest& request) {
  return request.node.op == kGateOp ? std::make_unique<GateKernel>(request) : nullptr;
}

}  // namespace tiercel
