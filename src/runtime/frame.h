// The memory and state of one run of a Program, and the executor. A Frame serves run after run,
// and once it has seen the largest sizes it allocates nothing.
#pragma once

#include <any>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/bands.h"
#include "runtime/program.h"
#include "runtime/replays.h"
#include "runtime/run_context.h"

namespace tiercel {

/// To run: set every `input`, call `prepare`, optionally `redirect` and `want`, then `execute`.
/// Calling `execute` again repeats the run over the same memory.
class Frame {
 public:
  explicit Frame(const Program& program);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  /// The value must have the input's type, rank and fixed sizes, and stay alive while the run
  /// lasts. With a device, a tensor of numbers may lie in either place.
  void set_input(size_t index, const Operand& value);

  const Operand& input(size_t index) const { return operands_[program_.inputs[index]]; }

  /// Works out the early sizes that have changed, and lays out the arena for them.
  void prepare();

  /// Whether `redirect` is possible. If so, `output` has its shape from `prepare` on.
  bool can_redirect(size_t output) const;
  /// Has this run write an output to `memory`, which lies where `output` does and must not
  /// overlap an input, unless the output grows out of that. Only a cache may have a `pitch`.
  void redirect(size_t output, void* memory, int64_t pitch = 0);
  /// Steps that only unwanted outputs need are skipped. At first all are wanted.
  void want(size_t output, bool wanted);

  /// Strings among the outputs may lie in `run`.
  void execute(RunContext& run);

  /// Valid until the next `prepare`.
  const Operand& output(size_t index) const { return operands_[program_.outputs[index]]; }

  /// Lets go of the structured values that the last run read or made.
  void release_structured();

 private:
  /// Where an output's memory is found when its step comes up.
  struct Pointing {
    void** data;
    void* const* base;
    int64_t offset;
  };

  /// All that a warm run reads of a step, so that it touches few cache lines.
  struct StepState {
    std::span<const Operand*> inputs;
    std::span<Operand*> outputs;
    std::span<Pointing> pointings;
    /// Null unless the step is planned, and has something to do in each run.
    const Kernel* work = nullptr;
    std::any kept;
    bool needed = true;
    /// Whether the shape rule and the kernel have yet to see the present sizes.
    bool stale = true;
    /// Whether it may turn stale, or its outputs move, although the inputs' sizes stay.
    bool watches = false;
    bool leads_bands = false;
    bool flushes_denormals = false;
    /// A view in a program for a device, which follows its input from place to place.
    bool roams = false;
  };

  struct SlotState {
    void* address = nullptr;
    int64_t bytes = 0;
    bool stale = true;
    bool in_arena = false;
  };

  void set_up_values();
  void set_up_steps();
  void set_up_pointings(const Step& step);
  void read_input_sizes(ValueId input);
  void spread_sizes(bool everywhere);
  void lay_out_arenas();
  void house_outputs();
  void mark_needed_steps();

  void run_steps(Range steps, RunContext& run);
  void replay_steps(Range steps, Replays& replays, RunContext& run);
  void observe_step(size_t index, RunContext& run);
  bool run_banded(size_t first, RunContext& run);
  void run_step(size_t index, RunContext& run);
  static void point_at_memory(const StepState& state);
  void fetch_ahead(size_t index) const;
  void watch(size_t index);
  void plan_step(size_t index, RunContext& run);
  void apply_shape_rule(const Step& step, const StepState& state);
  void fetch(const Step& step, StepState& state, Stream& stream);

  KernelContext context_of(size_t index, RunContext& run) {
    StepState& state = steps_[index];
    const Attributes& attributes = program_.steps[index].attributes;
    return {attributes, state.inputs, state.outputs, run.pool, workspace_,
            state.kept, run.strings,  dim_values_,   &run,     run.stream};
  }

  const Program& program_;
  std::vector<Operand> operands_;
  std::vector<StepState> steps_;
  // What the steps' spans lie in.
  std::vector<const Operand*> step_inputs_;
  std::vector<Operand*> step_outputs_;
  std::vector<Pointing> pointings_;
  /// For each step, what it saw of its watched inputs when it last came up.
  std::vector<std::vector<std::byte>> sightings_;

  std::vector<int64_t> dim_values_;
  /// The value that each of the program's `size_uses` was last given.
  std::vector<int64_t> used_sizes_;
  /// The outputs of the steps that list sizes.
  std::vector<int64_t> listed_sizes_;
  bool inputs_resized_ = false;
  bool laid_out_ = false;

  std::vector<Buffer> arenas_;  // By Place.
  /// By slot, for those that are not in an arena.
  std::vector<Buffer> own_buffers_;
  std::vector<SlotState> slots_;
  /// By value, for early ones.
  std::vector<int64_t> value_bytes_;
  bool outputs_housed_ = false;
  Workspace workspace_;
  /// One for each of the program's replayable stretches.
  std::vector<Replays> replays_;

  std::vector<bool> wanted_outputs_;
  bool wanted_changed_ = false;
  // Kept only so that their capacity is.
  std::vector<const SizeUse*> changed_uses_;
  std::vector<bool> needed_values_;
  std::vector<const void*> device_addresses_;
  std::vector<BandedStep> banded_;
  std::vector<Type> rule_types_;
  std::vector<ShapeInput> rule_inputs_;
};

}  // namespace tiercel
