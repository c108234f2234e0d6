// Activations, broadcast arithmetic, and softmax over the last axis.
#include "ops/elementwise.h"

#include "cpu/kernels.h"
#include "ops/activation.h"

namespace tiercel {
namespace {

// Elements that stay in the level 1 cache from one sweep to the next.
constexpr int64_t kChunk = 4096;

class ActivationKernel final : public Kernel {
 public:
  ActivationKernel(const Microkernels& kernels, const Activation& activation)
      : kernels_(kernels), activation_(activation) {}

  std::string_view name() const override { return "activation"; }
  KernelTraits traits() const override { return {.overwritable_inputs = 1}; }

  void run(KernelContext& context) const override {
    context.pool.run_ranges(context.output().size(), 1, [&](Range range, int) {
      kernels_.activate(activation_, context.input(0).as<float>() + range.begin,
                        context.output().as<float>() + range.begin, range.size());
    });
  }

 private:
  const Microkernels& kernels_;
  Activation activation_;
};

class BinaryKernel final : public Kernel {
 public:
  BinaryKernel(const Microkernels& kernels, BinaryKind kind) : kernels_(kernels), kind_(kind) {}

  std::string_view name() const override { return "binary"; }
  KernelTraits traits() const override { return {.overwritable_inputs = 3}; }

  void run(KernelContext& context) const override {
    const LoopNest nest = elementwise_nest(context);
    nest.run(context.pool, kChunk, [&](const LoopNest::Block& block) {
      const auto input = [&](size_t index) {
        return BinaryBlock::Input{context.input(index).as<float>() + block.offsets[index + 1],
                                  nest.row_strides()[index + 1],
                                  nest.column_strides()[index + 1] == 0};
      };
      kernels_.binary(kind_, {input(0), input(1), context.output().as<float>() + block.offsets[0],
                              nest.row_strides()[0], block.rows, block.columns});
    });
  }

 private:
  const Microkernels& kernels_;
  BinaryKind kind_;
};

class SoftmaxKernel final : public Kernel {
 public:
  explicit SoftmaxKernel(const Microkernels& kernels) : kernels_(kernels) {}

  std::string_view name() const override { return "softmax"; }
  KernelTraits traits() const override { return {.overwritable_inputs = 1}; }

  void run(KernelContext& context) const override {
    const int64_t length = context.output().shape.back();
    const int64_t rows_at_once = ceil_div(kChunk, length);
    context.pool.run_ranges(context.output().size() / length, 4 * length, [&](Range rows, int) {
      for (int64_t row = rows.begin; row < rows.end; row += rows_at_once) {
        kernels_.softmax(context.input(0).as<float>() + row * length,
                         context.output().as<float>() + row * length,
                         std::min(rows_at_once, rows.end - row), length);
      }
    });
  }

 private:
  const Microkernels& kernels_;
};

}  // namespace

std::unique_ptr<Kernel> make_activation(const KernelRequest& request) {
  const std::optional<Activation> activation = as_activation(request.graph, request.node);
  return activation ? std::make_unique<ActivationKernel>(request.kernels, *activation) : nullptr;
}

std::unique_ptr<Kernel> make_binary(const KernelRequest& request) {
  constexpr auto kKinds = std::to_array<std::pair<std::string_view, BinaryKind>>({
      {"Add", BinaryKind::kAdd},
      {"Sub", BinaryKind::kSub},
      {"Mul", BinaryKind::kMul},
      {"Div", BinaryKind::kDiv},
      {"PRelu", BinaryKind::kPRelu},
  });
  for (const auto& [op, kind] : kKinds) {
    if (request.node.op == op) {
      return std::make_unique<BinaryKernel>(request.kernels, kind);
    }
  }
  return nullptr;
}

std::unique_ptr<Kernel> make_softmax(const KernelRequest& request) {
  if (request.node.op != "Softmax") {
    return nullptr;
  }
  const int64_t axis = request.node.attributes.integer("axis", -1);
  const bool is_last =
      axis == -1 || (axis >= 0 && request.graph.type(request.node.inputs[0]).has_rank(axis + 1));
  return is_last ? std::make_unique<SoftmaxKernel>(request.kernels) : nullptr;
}

}  // namespace tiercel
