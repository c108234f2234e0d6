// A Program with the frames that run it: the step from the caller's values to the executor.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/frame.h"
#include "tiercel/model.h"

namespace tiercel {

struct OutputRequest {
  enum class Kind {
    kUnwanted,
    kFresh,  ///< The run sets `value` to one that owns its memory.
    kBound,  ///< The run writes into the tensor that `value` holds.
  };

  Kind kind = Kind::kFresh;
  Value value;
  /// Whether the last run set `value`, which for an optional may be to nothing.
  bool computed = false;
};

/// Safe to run from many threads at once: each run takes a frame of its own.
class Executable {
 public:
  /// `outputs` names the program's outputs, and must outlive this object.
  Executable(Program program, const std::vector<ValueInfo>& outputs)
      : program_(std::move(program)), outputs_(outputs) {}

  const Program& program() const { return program_; }

  /// `inputs` have been checked. The first `required` are the program's; of the rest, which
  /// override initializers, those that hold nothing are skipped.
  void run(std::span<const Value> inputs, std::span<OutputRequest> outputs, ThreadPool& pool,
           size_t required = SIZE_MAX);

 private:
  std::unique_ptr<Frame> take_frame();
  void give_back(std::unique_ptr<Frame> frame);
  void deliver(const Frame& frame, std::span<OutputRequest> outputs) const;

  const Program program_;
  const std::vector<ValueInfo>& outputs_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Frame>> idle_frames_;
};

}  // namespace tiercel
