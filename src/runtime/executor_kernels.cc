#include "runtime/executor_kernels.h"

#include "ops/control_flow.h"
#include "runtime/frame.h"
#include "runtime/stack.h"

namespace tiercel {
namespace {

template <class T>
T read_single(Stream* stream, const Operand& operand, std::string_view what) {
  require(operand.size() == 1, "expected {} to have one element, found the shape {}", what,
          operand.shape);
  DoubleWord element{};
  transfer(stream, operand, Place::kHost, &element);
  return element_as<T>(operand.dtype, &element);
}

bool read_condition(Stream* stream, const Operand& operand) {
  return read_single<int64_t>(stream, operand, "the condition") != 0;
}

/// What a kernel keeps must be copyable, which a Frame is not.
template <class T>
T& made_once(std::shared_ptr<T>& kept, const Program& program) {
  if (!kept) {
    kept = std::make_shared<T>(program);
  }
  return *kept;
}

class IfKernel final : public Kernel {
 public:
  IfKernel(const Program& then_branch, const Program& else_branch)
      : branches_{&then_branch, &else_branch} {}

  std::string_view name() const override { return "if"; }

  void run(KernelContext& context) const override {
    const size_t taken = read_condition(context.stream, context.input(0)) ? 0 : 1;
    const Program& branch = *branches_[taken];
    Frame& frame = made_once(context.state<std::array<std::shared_ptr<Frame>, 2>>()[taken], branch);
    const size_t first_capture = 1 + (taken == 0 ? 0 : branches_[0]->inputs.size());
    for (size_t i = 0; i < branch.inputs.size(); ++i) {
      frame.set_input(i, context.input(first_capture + i));
    }
    frame.prepare();
    frame.execute(*context.run);
    for (size_t i = 0; i < context.outputs.size(); ++i) {
      transfer(context.stream, frame.output(i), context.output(i));
    }
    frame.release_structured();
  }

 private:
  std::array<const Program*, 2> branches_;
};

class LoopKernel final : public Kernel {
 public:
  explicit LoopKernel(const Program& body) : body_(body) {}

  std::string_view name() const override { return "loop"; }

  // The node's own outputs hold the carried values between iterations.
  void run(KernelContext& context) const override {
    const auto carried = static_cast<size_t>(context.attributes.get<int64_t>(kCarriedCount));
    const bool ignores_condition = context.attributes.flag(kIgnoresCondition);
    const std::span<const int64_t> unchanged = context.attributes.integers(kUnchanged);
    State& state = made_once(context.state<std::shared_ptr<State>>(), body_);
    Frame& frame = state.frame;
    state.stacks.resize(context.outputs.size() - carried);
    for (size_t i = 0; i < state.stacks.size(); ++i) {
      state.stacks[i].reset(Stacking::of(context.attributes, i));
    }
    for (size_t i = 0; i < carried; ++i) {
      transfer(context.stream, context.input(kFirstCarried + i), context.output(i));
    }
    for (size_t i = kFirstCarried + carried; i < context.inputs.size(); ++i) {
      frame.set_input(i, context.input(i));
    }
    const auto trips = read_single<int64_t>(context.stream, context.input(0), "the trip count");
    bool condition = read_condition(context.stream, context.input(1));
    int64_t iteration = 0;
    const auto prepare = [&] {
      frame.set_input(0, {.data = &iteration});
      frame.set_input(1, {.data = &condition});
      for (size_t i = 0; i < carried; ++i) {
        frame.set_input(kFirstCarried + i, context.output(i));
      }
      frame.prepare();
    };
    for (; iteration < trips && (condition || ignores_condition); ++iteration) {
      prepare();
      frame.execute(*context.run);
      condition = read_condition(context.stream, frame.output(0));
      for (size_t i = 0; i < carried; ++i) {
        if (unchanged[i] == 0) {
          transfer(context.stream, frame.output(1 + i), context.output(i));
        }
      }
      for (size_t i = 0; i < state.stacks.size(); ++i) {
        state.stacks[i].push(context.stream, frame.output(1 + carried + i));
      }
    }
    for (size_t i = 0; i < state.stacks.size(); ++i) {
      if (iteration == 0) {
        prepare();
        const auto declared = context.attributes.integers(declared_shape_name(i));
        state.stacks[i].assume_shape(expected_shape(frame, 1 + carried + i, Sizes::from(declared)));
      }
      state.stacks[i].move_to(context.output(carried + i), context.pool);
    }
    frame.release_structured();
  }

 private:
  struct State {
    explicit State(const Program& body) : frame(body) {}

    Frame frame;
    std::vector<Stack> stacks;
  };

  /// What is known of an output of the body without running it. Other sizes are as declared, or 0.
  Sizes expected_shape(const Frame& frame, size_t output, const Sizes& declared) const {
    const Type& type = body_.values[body_.outputs[output]].type;
    if (type.is_early()) {
      return frame.output(output).shape;
    }
    if (!type.shape) {
      return declared;
    }
    Sizes shape = type.has_rank(declared.size()) ? declared : Sizes(type.shape->size(), 0);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const Dim dim = (*type.shape)[axis]; dim.is_number()) {
        shape[axis] = dim.number();
      }
    }
    return shape;
  }

  const Program& body_;
};

class TransferKernel final : public Kernel {
 public:
  explicit TransferKernel(Place destination) : destination_(destination) {}

  std::string_view name() const override {
    return destination_ == Place::kDevice ? "upload" : "download";
  }

  void run(KernelContext& context) const override {
    transfer(context.stream, context.input(0), context.output());
  }

 private:
  Place destination_;
};

}  // namespace

std::unique_ptr<Kernel> make_if_kernel(const Program& then_branch, const Program& else_branch) {
  return std::make_unique<IfKernel>(then_branch, else_branch);
}

std::unique_ptr<Kernel> make_loop_kernel(const Program& body) {
  return std::make_unique<LoopKernel>(body);
}

std::unique_ptr<Kernel> make_transfer_kernel(Place destination) {
  return std::make_unique<TransferKernel>(destination);
}

}  // namespace tiercel
