// Lets a profiler watch the steps of one run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/function_ref.h"

namespace tiercel {

struct Operand;
struct Program;

struct StepOperands {
  /// Null for an input that was left out.
  std::span<const Operand* const> inputs;
  std::span<Operand* const> outputs;
  /// How long the device took, for a step that it did.
  std::optional<int64_t> device_nanoseconds = {};
};

/// The steps of a branch or a loop body come between the two calls for their If or Loop. A step
/// that throws gets no `end`, and is the run's last.
class StepObserver {
 public:
  virtual ~StepObserver() = default;

  virtual void begin(const Program& program, size_t step) = 0;
  virtual void end(const StepOperands& operands) = 0;

  /// Must call `copy`, in which a run on a device brings its results to the caller.
  virtual void deliver(FunctionRef<void()> copy) = 0;
};

}  // namespace tiercel
