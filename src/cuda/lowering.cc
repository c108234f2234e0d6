#include "cuda/lowering.h"

namespace tiercel::cuda {
namespace {

class FunctionKernel final : public CudaKernel {
 public:
  FunctionKernel(std::string_view name, QueueFunction function, KernelTraits traits)
      : name_(name), function_(function), traits_(traits) {}

  std::string_view name() const override { return name_; }
  KernelTraits traits() const override { return traits_; }

 private:
  void queue(KernelContext& context, CudaStream& stream) const override {
    function_(context, stream);
  }

  std::string_view name_;
  QueueFunction function_;
  KernelTraits traits_;
};

void check_size(const Operand* operand) {
  if (operand != nullptr && operand->size() > kMaxElements) {
    fail(ErrorCode::kUnsupported, "expected at most {} elements for the GPU, found the shape {}",
         kMaxElements, operand->shape);
  }
}

CudaStream& stream_of(const KernelContext& context) {
  auto& stream = static_cast<CudaStream&>(*context.stream);
  stream.release_scratch();
  return stream;
}

}  // namespace

void CudaKernel::plan(KernelContext& context) const {
  std::ranges::for_each(context.inputs, check_size);
  std::ranges::for_each(context.outputs, check_size);
  prepare(context, stream_of(context));
}

void CudaKernel::run(KernelContext& context) const { queue(context, stream_of(context)); }

std::unique_ptr<Kernel> make_function_kernel(std::string_view name, QueueFunction function,
                                             KernelTraits traits) {
  return std::make_unique<FunctionKernel>(name, function, traits);
}

}  // namespace tiercel::cuda
