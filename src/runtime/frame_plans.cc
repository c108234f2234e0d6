// How a Frame finds that a step's sizes are new, and checks and plans it for them.
#include <algorithm>
#include <cstring>

#include "ops/part.h"
#include "runtime/frame.h"

namespace tiercel {
namespace {

/// A step with a larger parameter is planned in every run, which costs no more than comparing.
constexpr int64_t kLargestWatchedBytes = 1024;

/// Compares bytes, piece by piece, with those that were seen last time, and puts them in their
/// place.
class Sighting {
 public:
  explicit Sighting(std::vector<std::byte>& seen) : seen_(seen) {}

  void add(const void* data, size_t bytes) {
    if (seen_.size() < position_ + bytes) {
      seen_.resize(position_ + bytes);
      differs_ = true;
    }
    if (bytes > 0 && std::memcmp(seen_.data() + position_, data, bytes) != 0) {
      std::memcpy(seen_.data() + position_, data, bytes);
      differs_ = true;
    }
    position_ += bytes;
  }

  bool differs() const { return differs_; }

 private:
  std::vector<std::byte>& seen_;
  size_t position_ = 0;
  bool differs_ = false;
};

/// In place, since a Type is slow to make and to copy.
void describe(const Operand& operand, Type& type) {
  type.kind = ValueKind::kTensor;
  type.dtype = operand.dtype;
  type.contents.reset();
  Dims& shape = type.shape ? *type.shape : type.shape.emplace();
  shape.resize(operand.shape.size());
  std::ranges::copy(operand.shape, shape.begin());
}

bool is_empty(const Operand* operand) { return std::ranges::count(operand->shape, 0) > 0; }

}  // namespace

void Frame::watch(size_t index) {
  const Step& step = program_.steps[index];
  StepState& state = steps_[index];
  if (step.definition->has(kSizesItself)) {
    state.stale = true;
    return;
  }
  Sighting sighting(sightings_[index]);
  for (const size_t i : step.watched_inputs) {
    const Operand& input = *state.inputs[i];
    const size_t rank = input.shape.size();
    sighting.add(&rank, sizeof(rank));
    sighting.add(input.shape.data(), rank * sizeof(int64_t));
    if (!step.is_parameter(i)) {
      continue;
    }
    if (input.place == Place::kHost && input.byte_size() <= kLargestWatchedBytes) {
      sighting.add(input.data, input.byte_size());
    } else {
      state.stale = true;
    }
  }
  state.stale = state.stale || sighting.differs();
  // Another value of the slot may have made it grow.
  for (Operand* output : state.outputs) {
    if (output->growable != nullptr) {
      output->data = output->growable->data();
    }
  }
}

void Frame::plan_step(size_t index, RunContext& run) {
  const Step& step = program_.steps[index];
  StepState& state = steps_[index];
  state.work = nullptr;
  const bool sized = !step.definition->has(kSizesItself);
  if (sized) {
    apply_shape_rule(step, state);
  }
  if (!step.kernel && step.definition->name == kPartOp) {
    state.pointings[0].offset = part_offset(step.attributes, *state.inputs[0]);
    state.outputs[0]->data = state.inputs[0]->as<std::byte>() + state.pointings[0].offset;
  }
  if (step.kernel && !(sized && std::ranges::all_of(state.outputs, is_empty))) {
    workspace_.release_all();
    KernelContext context = context_of(index, run);
    step.kernel->plan(context);
    if (step.lists_sizes()) {
      step.kernel->run(context);
    } else {
      state.work = step.kernel.get();
    }
  }
  state.stale = false;
}

// This makes the checks that the compiler could not, and sizes late outputs. It also holds early
// outputs to the sizes that their expressions gave, so no kernel depends on the simplifier.
void Frame::apply_shape_rule(const Step& step, const StepState& state) {
  const size_t input_count = step.inputs.size();
  rule_types_.resize(std::max(rule_types_.size(), input_count + step.outputs.size()));
  rule_inputs_.assign(input_count, {});
  for (size_t i = 0; i < input_count; ++i) {
    if (const Operand* input = state.inputs[i]) {
      describe(*input, rule_types_[i]);
      // The rule is not applied again when other elements than these change.
      const bool is_readable =
          (step.is_parameter(i) || program_.values[step.inputs[i]].constant != nullptr) &&
          input->place == Place::kHost;
      rule_inputs_[i] = {&rule_types_[i], is_readable ? input->data : nullptr};
    }
  }
  const std::span outputs = std::span(rule_types_).subspan(input_count, step.outputs.size());
  ShapeContext context(step.attributes, rule_inputs_, outputs, nullptr);
  infer_outputs(*step.definition, context);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].shape) {
      fail(ErrorCode::kInternal, "the rank of output {} is still unknown at run time", i);
    }
    const Sizes sizes = to_sizes(*outputs[i].shape);
    const bool empty = element_count(sizes) == 0;
    if (!step.kernel && !program_.values[step.outputs[i]].type.is_early()) {
      state.outputs[i]->shape = sizes;
    } else {
      require(step.kernel || !empty || sizes == state.outputs[i]->shape,
              "the shape of the empty result is ambiguous: {} or {}", sizes,
              state.outputs[i]->shape);
      state.outputs[i]->resize(sizes);
    }
  }
}

}  // namespace tiercel
