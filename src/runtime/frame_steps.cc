// The executor: how a Frame goes through its steps, one by one, in bands or as a replay.
#include <algorithm>

#include "ops/movement.h"
#include "runtime/frame.h"

namespace tiercel {

[[gnu::always_inline]] inline void Frame::point_at_memory(const StepState& state) {
  for (const Pointing& pointing : state.pointings) {
    *pointing.data = static_cast<std::byte*>(*pointing.base) + pointing.offset;
  }
  if (state.roams) [[unlikely]] {
    state.outputs[0]->place = state.inputs[0]->place;
  }
}

[[gnu::always_inline]] inline void Frame::run_step(size_t index, RunContext& run) {
  StepState& state = steps_[index];
  point_at_memory(state);
  if (state.watches) {
    watch(index);
  }
  if (state.stale) {
    plan_step(index, run);
  }
  if (state.work != nullptr) {
    workspace_.release_all();
    KernelContext context = context_of(index, run);
    if (state.flushes_denormals) {
      const FloatModeScope mode(FloatMode::kFlushDenormals);
      state.work->run(context);
    } else {
      state.work->run(context);
    }
  } else if (state.roams && program_.steps[index].definition->name == kFetchOp) {
    fetch(program_.steps[index], state, *run.stream);
  }
}

// Weights that stream past push everything else out of the caches, so each step would begin by
// waiting for its own description.
[[gnu::always_inline]] inline void Frame::fetch_ahead(size_t index) const {
  constexpr size_t kDistance = 4;
  if (index + 2 * kDistance >= steps_.size()) {
    return;
  }
  const auto fetch_operand = [](const Operand* operand) {
    if (operand != nullptr) {
      __builtin_prefetch(&operand->dtype, 0, 2);
      __builtin_prefetch(static_cast<const void*>(&operand->data), 0, 2);
    }
  };
  const StepState& far = steps_[index + 2 * kDistance];
  __builtin_prefetch(&far, 0, 2);
  __builtin_prefetch(&far.roams, 0, 2);
  const StepState& near = steps_[index + kDistance];
  __builtin_prefetch(near.work, 0, 2);
  __builtin_prefetch(near.pointings.data(), 0, 2);
  std::ranges::for_each(near.inputs, fetch_operand);
  std::ranges::for_each(near.outputs, fetch_operand);
}

void Frame::execute(RunContext& run) {
  // A loop may turn for ever round a body that has no steps.
  run.check_cancelled();
  if (wanted_changed_) {
    mark_needed_steps();
  }
  if (!outputs_housed_) {
    house_outputs();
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
  int64_t i = steps.begin;
  try {
    for (; i < steps.end; ++i) {
      const StepState& state = steps_[i];
      if (!state.needed) {
        continue;
      }
      if (state.work != nullptr || state.stale) {
        run.check_cancelled();
      }
      fetch_ahead(i);
      if (run.observer != nullptr) [[unlikely]] {
        observe_step(i, run);
      } else if (state.leads_bands && run_banded(i, run)) {
        i += static_cast<int64_t>(program_.steps[i].banded_steps) - 1;
      } else {
        run_step(i, run);
      }
    }
  } catch (const Error& error) {
    // A copy waits for earlier kernels, whose faults name their own nodes.
    const Step& step = program_.steps[i];
    if (step.definition->name == kTransferOp || step.definition->name == kFetchOp) {
      throw;
    }
    rethrow_in(step.origin.text, error);
  }
}

void Frame::replay_steps(Range steps, Replays& replays, RunContext& run) {
  run.check_cancelled();
  device_addresses_.clear();
  for (int64_t i = steps.begin; i < steps.end; ++i) {
    point_at_memory(steps_[i]);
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
  const StepState& state = steps_[index];
  StepOperands operands{state.inputs, state.outputs};
  const auto work = [&] { run_step(index, run); };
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

// If a step's sizes do not fit, running the steps one by one will say which.
bool Frame::run_banded(size_t first, RunContext& run) {
  banded_.clear();
  bool flushes = false;
  for (size_t i = first; i < first + program_.steps[first].banded_steps; ++i) {
    point_at_memory(steps_[i]);
    try {
      if (steps_[i].watches) {
        watch(i);
      }
      if (steps_[i].stale) {
        plan_step(i, run);
      }
    } catch (const Error&) {
      return false;
    }
    if (steps_[i].work == nullptr) {
      return false;
    }
    flushes = flushes || steps_[i].flushes_denormals;
    banded_.push_back({program_.steps[i].line_kernel, context_of(i, run)});
  }
  workspace_.release_all();
  const FloatModeScope mode(flushes ? FloatMode::kFlushDenormals : FloatMode::kStandard);
  return run_in_bands(banded_);
}

}  // namespace tiercel
