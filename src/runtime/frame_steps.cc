// The executor: how a Frame goes through its steps, one by one, in bands or as a replay.
#include <algorithm>

#include "ops/movement.h"
#include "runtime/frame.h"

namespace tiercel {

void Frame::execute(RunContext& run) {
  // A loop may turn for ever round a body that has no steps.
  run.check_cancelled();
  if (wanted_changed_) {
    mark_needed_steps();
  }
  int64_t next = 0;
  // A profile needs the steps one by one.
  for (size_t i = 0; i < replays_.size() && run.observer == nullptr; ++i) {
    const Range stretch = program_.replayable[i];
    run_steps({next, stretch.begin}, run);
    replay_steps(stretch, replays_[i], run);
    next = stretch.end;
  }
  run_steps({next, std::ssize(steps_)}, run);
}

void Frame::run_steps(Range steps, RunContext& run) {
  for (int64_t i = steps.begin; i < steps.end; ++i) {
    const Step& step = program_.steps[i];
    try {
      if (!steps_[i].needed) {
        continue;
      }
      run.check_cancelled();
      if (run.observer != nullptr) [[unlikely]] {
        observe_step(i, run);
      } else if (step.banded_steps > 1 && run_banded(i, run)) {
        i += static_cast<int64_t>(step.banded_steps) - 1;
      } else {
        run_step(step, steps_[i], run);
      }
    } catch (const Error& error) {
      // A copy waits for earlier kernels, whose faults name their own nodes.
      if (step.definition->name == kTransferOp || step.definition->name == kFetchOp) {
        throw;
      }
      rethrow_in(step.origin.text, error);
    }
  }
}

void Frame::replay_steps(Range steps, Replays& replays, RunContext& run) {
  run.check_cancelled();
  device_addresses_.clear();
  for (int64_t i = steps.begin; i < steps.end; ++i) {
    point_at_slots(program_.steps[i]);
    for (const Operand* input : steps_[i].inputs) {
      if (input != nullptr && input->place == Place::kDevice) {
        device_addresses_.push_back(input->data);
      }
    }
    for (const Operand* output : steps_[i].outputs) {
      device_addresses_.push_back(output->place == Place::kDevice ? output->data : nullptr);
    }
  }
  // The caller's code must not run while a stream records.
  RunContext unasked{.pool = run.pool, .stream = run.stream};
  replays.run(*run.stream, device_addresses_, [&] { run_steps(steps, unasked); });
}

void Frame::observe_step(size_t index, RunContext& run) {
  const Step& step = program_.steps[index];
  StepState& state = steps_[index];
  StepOperands operands{state.inputs, state.outputs};
  const auto work = [&] { run_step(step, state, run); };
  const bool may_copy = step.definition->name == kTransferOp ||
                        (step.definition->name == kFetchOp &&
                         (state.inputs[0]->place == Place::kDevice ||
                          program_.values[step.outputs[0]].place == Place::kDevice));
  run.observer->begin(program_, index);
  if (step.place == Place::kDevice || may_copy) {
    operands.device_nanoseconds = run.stream->time(work);
  } else {
    work();
  }
  run.observer->end(operands);
}

void Frame::point_at_slots(const Step& step) {
  if (!step.kernel) {
    const Operand& input = operands_[step.inputs[0]];
    operands_[step.outputs[0]].data = input.data;
    operands_[step.outputs[0]].place = input.place;
    return;
  }
  for (const ValueId output : step.outputs) {
    const ValuePlan& plan = program_.values[output];
    if (plan.slot != kAbsent && operands_[output].growable == nullptr) {
      operands_[output].data = slot_addresses_[plan.slot] + plan.byte_offset;
    }
  }
}

// The copy gets memory of its own, as the arena would have to keep room for it in every run.
void Frame::fetch(const Step& step, StepState& state, Stream& stream) {
  const Operand& input = *state.inputs[0];
  Operand& output = *state.outputs[0];
  output.place = program_.values[step.outputs[0]].place;
  if (input.place == output.place &&
      (input.place == Place::kHost || is_device_aligned(input.data))) {
    return;
  }
  if (!state.kept.has_value()) {
    state.kept = std::make_shared<Buffer>(program_.memory(output.place));
  }
  output.data = std::any_cast<std::shared_ptr<Buffer>&>(state.kept)->reserve(input.byte_size());
  transfer(&stream, input, output.place, output.data);
}

KernelContext Frame::context_of(const Step& step, StepState& state, RunContext& run) {
  return {step.attributes, state.inputs, state.outputs, run.pool, workspace_,
          state.kept,      run.strings,  dim_values_,   &run,     run.stream};
}

bool Frame::plan_step(const Step& step, StepState& state, RunContext& run) {
  point_at_slots(step);
  const bool sized = !step.definition->has(kSizesItself);
  const bool stale = step.late || state.planned_epoch != epoch_;
  if (stale && sized) {
    apply_shape_rule(step, state);
  }
  const bool empty =
      sized && std::all_of(state.outputs.begin(), state.outputs.end(), [](const Operand* output) {
        return std::count(output->shape.begin(), output->shape.end(), 0) > 0;
      });
  const bool has_work = step.kernel && !empty;
  workspace_.release_all();
  if (has_work && stale) {
    KernelContext context = context_of(step, state, run);
    step.kernel->plan(context);
  }
  state.planned_epoch = epoch_;
  return has_work;
}

void Frame::run_step(const Step& step, StepState& state, RunContext& run) {
  if (plan_step(step, state, run)) {
    KernelContext context = context_of(step, state, run);
    step.kernel->run(context);
  } else if (run.stream != nullptr && step.definition->name == kFetchOp) {
    fetch(step, state, *run.stream);
  }
}

// If a step's sizes do not fit, running the steps one by one will say which.
bool Frame::run_banded(size_t first, RunContext& run) {
  banded_.clear();
  for (size_t i = first; i < first + program_.steps[first].banded_steps; ++i) {
    const Step& step = program_.steps[i];
    try {
      if (!plan_step(step, steps_[i], run)) {
        return false;
      }
    } catch (const Error&) {
      return false;
    }
    banded_.push_back(
        {dynamic_cast<const LineKernel*>(step.kernel.get()), context_of(step, steps_[i], run)});
  }
  return run_in_bands(banded_);
}

// This makes the checks that the compiler could not, and sizes late outputs. It also holds early
// outputs to the sizes that their expressions gave, so no kernel depends on the simplifier.
void Frame::apply_shape_rule(const Step& step, const StepState& state) {
  const size_t input_count = step.inputs.size();
  rule_types_.resize(std::max(rule_types_.size(), input_count + step.outputs.size()));
  rule_inputs_.assign(input_count, {});
  for (size_t i = 0; i < input_count; ++i) {
    if (const Operand* input = state.inputs[i]) {
      rule_types_[i] = Type::tensor(input->dtype, Dims::from(input->shape));
      rule_inputs_[i] = {&rule_types_[i], input->place == Place::kHost ? input->data : nullptr};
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
