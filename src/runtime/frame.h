// The memory and state of one run of a Program, and the executor. A Frame serves run after run,
// and once it has seen the largest sizes it allocates nothing.
#pragma once

#include <any>
#include <array>
#include <cstdint>
#include <vector>

#include "runtime/bands.h"
#include "runtime/program.h"
#include "runtime/replays.h"
#include "runtime/run_context.h"

namespace tiercel {

/// To run: set every `input`, call `prepare`, optionally `redirect` and `want`, then `execute`.
class Frame {
 public:
  explicit Frame(const Program& program);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  /// The value must have the input's type, rank and fixed sizes, and stay alive while the run
  /// lasts. With a device, a tensor of numbers may lie in either place.
  void set_input(size_t index, const Operand& value);

  /// Works out all early sizes and lays out the arena, unless the inputs' sizes are as before.
  void prepare();

  /// Whether `redirect` is possible. If so, `output` has its shape from `prepare` on.
  bool can_redirect(size_t output) const;
  /// Has this run write an output to `memory`, which lies where `output` does and must not
  /// overlap an input.
  void redirect(size_t output, void* memory);
  /// Steps that only unwanted outputs need are skipped. At first all are wanted.
  void want(size_t output, bool wanted);

  /// Strings among the outputs may lie in `run`.
  void execute(RunContext& run);

  /// Valid until the next `prepare`.
  const Operand& output(size_t index) const { return operands_[program_.outputs[index]]; }

  /// Lets go of the structured values that the last run read or made.
  void release_structured();

 private:
  struct StepState {
    std::vector<const Operand*> inputs;
    std::vector<Operand*> outputs;
    std::any kept;
    uint64_t planned_epoch = 0;
    bool needed = true;
  };

  bool read_input_sizes();
  void lay_out_arenas();
  void mark_needed_steps();
  void run_steps(Range steps, RunContext& run);
  void replay_steps(Range steps, Replays& replays, RunContext& run);
  void observe_step(size_t index, RunContext& run);
  bool run_banded(size_t first, RunContext& run);
  /// Returns false if the step has no work.
  bool plan_step(const Step& step, StepState& state, RunContext& run);
  void run_step(const Step& step, StepState& state, RunContext& run);
  KernelContext context_of(const Step& step, StepState& state, RunContext& run);
  void point_at_slots(const Step& step);
  void fetch(const Step& step, StepState& state, Stream& stream);
  void apply_shape_rule(const Step& step, const StepState& state);

  const Program& program_;
  std::vector<Operand> operands_;
  std::vector<StepState> steps_;
  std::vector<int64_t> dim_values_;
  /// Counts the changes of the inputs' sizes.
  uint64_t epoch_ = 0;
  bool laid_out_ = false;

  std::vector<Buffer> arenas_;  // By Place.
  std::vector<Buffer> late_slots_;
  std::vector<int64_t> slot_offsets_;
  std::vector<int64_t> slot_bytes_;
  std::vector<std::byte*> slot_addresses_;
  Workspace workspace_;
  /// One for each of the program's replayable stretches.
  std::vector<Replays> replays_;

  std::vector<bool> wanted_outputs_;
  bool wanted_changed_ = false;
  // Kept only so that their capacity is.
  std::vector<bool> needed_values_;
  std::vector<const void*> device_addresses_;
  std::vector<BandedStep> banded_;
  std::vector<Type> rule_types_;
  std::vector<ShapeInput> rule_inputs_;
};

}  // namespace tiercel
