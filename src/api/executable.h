// A Program with the frames that run it: the step from the caller's values to the executor.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/linked_state.h"
#include "passes/assumptions.h"
#include "runtime/frame.h"
#include "tiercel/allocator.h"

namespace tiercel {

struct OutputRequest {
  enum class Kind {
    kUnwanted,
    /// The run sets `value` to one that owns its memory: the last one's, if nobody else holds that.
    kFresh,
    /// The run writes into the tensor that `value` holds, and may resize one that began empty.
    kBound,
    /// The run reads `state`, if that is set, in place of its input, and writes the state's target.
    kLinked,
  };

  Kind kind = Kind::kFresh;
  Value value = {};
  /// For a fresh tensor. Null for our own.
  std::shared_ptr<Allocator> allocator = {};
  /// Where a fresh tensor goes.
  Device device = {};
  /// Whether the last run set `value`, which for an optional may be to nothing.
  bool computed = false;
  /// During a run, the tensor into which the result goes.
  Tensor target = {};
  LinkedState* state = nullptr;
};

/// Names a run that left nothing to do but its steps: it read and wrote only tensors that cannot
/// change their shape or place, and made no copy of a result.
enum class Receipt : uint64_t { kNone };

/// Safe to run from many threads at once: each run takes a frame and a stream of its own.
class Executable {
 public:
  Executable(Program program, std::vector<std::string> output_names,
             SizeAssumptions assumptions = {})
      : program_(std::move(program)),
        output_names_(std::move(output_names)),
        growths_(find_growths(program_)),
        assumptions_(std::move(assumptions)) {}
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable() { const std::unique_ptr<Lane> latest(latest_lane_); }

  const Program& program() const { return program_; }

  /// `inputs` have been checked. The first `required` are the program's; of the rest, which
  /// override initializers, those that hold nothing are skipped. Gives nothing, and does nothing,
  /// if their sizes are not as the program assumes.
  std::optional<Receipt> run(std::span<const Value> inputs, std::span<OutputRequest> outputs,
                             RunContext& context, size_t required = SIZE_MAX);

  /// Repeats a run whose tensors are all still alive, with what they hold now. Returns false,
  /// having done nothing, if its frame has served another since.
  bool run_again(Receipt receipt, RunContext& context);

  /// Drops the frames that no run is using.
  void trim();

 private:
  /// What one run needs for itself.
  struct Lane {
    explicit Lane(const Program& program)
        : stream(program.device != nullptr ? program.device->make_stream() : nullptr),
          frame(program) {}

    /// It outlives the frame, whose plans and recordings may refer to it.
    std::unique_ptr<Stream> stream;
    Frame frame;
    /// Of the frame's last run.
    Receipt receipt = Receipt::kNone;
  };

  std::unique_ptr<Lane> take_lane();
  void give_back(std::unique_ptr<Lane> lane);
  /// Null unless the output extends that input of the program.
  const Growth* growth_from(size_t input, size_t output) const;
  void set_inputs(Frame& frame, std::span<const Value> inputs,
                  std::span<const OutputRequest> outputs, size_t required) const;
  void aim_outputs(Frame& frame, std::span<const Value> inputs, std::span<OutputRequest> outputs,
                   size_t required) const;
  void choose_targets(const Frame& frame, std::span<OutputRequest> outputs) const;

  const Program program_;
  const std::vector<std::string> output_names_;
  const std::vector<std::optional<Growth>> growths_;
  const SizeAssumptions assumptions_;
  std::atomic<uint64_t> receipts_ = 0;
  /// Owns the lane that was given back last, so that runs which do not overlap take no lock.
  std::atomic<Lane*> latest_lane_ = nullptr;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_lanes_;
};

}  // namespace tiercel
