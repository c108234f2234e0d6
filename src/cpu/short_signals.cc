// A convolution along one axis of a free length, which may be a whole recording or one short frame.
// It takes Winograd's method, and for a few outputs the direct one: they would not fill its tiles,
// and its weights are several times as many to read.
#include "cpu/kernels.h"
#include "ops/window.h"

namespace tiercel {
namespace {

constexpr int64_t kMostDirectOutputs = 8;
/// The weights are packed twice, which larger ones are not worth.
constexpr size_t kMostWeightBytes = size_t{1} << 20;

class SignalConv final : public Kernel {
 public:
  SignalConv(std::unique_ptr<Kernel> winograd, std::unique_ptr<Kernel> direct)
      : kernels_{std::move(winograd), std::move(direct)} {}

  std::string_view name() const override { return kernels_[0]->name(); }
  KernelTraits traits() const override { return kernels_[0]->traits(); }
  void plan(KernelContext& context) const override { hand_on(context, &Kernel::plan); }
  void run(KernelContext& context) const override { hand_on(context, &Kernel::run); }

 private:
  void hand_on(KernelContext& context, void (Kernel::*call)(KernelContext&) const) const {
    const Sizes& shape = context.output().shape;
    const size_t chosen = shape[0] * shape[1] <= kMostDirectOutputs ? 1 : 0;
    std::any& kept = context.state<std::array<std::any, 2>>()[chosen];
    KernelContext own{context.attributes, context.inputs, context.outputs, context.pool,
                      context.workspace,  kept,           context.strings};
    (*kernels_[chosen].*call)(own);
  }

  std::array<std::unique_ptr<Kernel>, 2> kernels_;
};

}  // namespace

std::unique_ptr<Kernel> make_signal_conv(const KernelRequest& request) {
  const Node& node = request.node;
  const Type& output = request.graph.type(node.outputs[0]);
  if (node.op != "Conv" || !output.has_rank(3) || (*output.shape)[1].is_number() ||
      request.graph.constant(node.inputs[kConvWeights])->byte_size() > kMostWeightBytes) {
    return nullptr;
  }
  std::unique_ptr<Kernel> winograd = make_winograd_conv(request);
  return winograd ? std::make_unique<SignalConv>(std::move(winograd), make_direct_conv(request))
                  : nullptr;
}

}  // namespace tiercel
