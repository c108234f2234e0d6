#include "ops/backend.h"

#include "ops/op_def.h"

namespace tiercel {
namespace {

class PortableKernel final : public Kernel {
 public:
  explicit PortableKernel(const OpDef& definition) : definition_(definition) {}

  std::string_view name() const override { return "portable"; }

  KernelTraits traits() const override {
    return {.overwritable_inputs = definition_.has(kElementwise) ? ~0U : 0U};
  }

  void run(KernelContext& context) const override { definition_.run(context); }

 private:
  const OpDef& definition_;
};

}  // namespace

std::unique_ptr<Kernel> make_portable_kernel(const Node& node) {
  return std::make_unique<PortableKernel>(*node.definition);
}

}  // namespace tiercel
