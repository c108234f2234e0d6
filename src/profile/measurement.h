// The two things that feed a Recorder: one interval under way, and the steps of one run.
#pragma once

#include "profile/recorder.h"

namespace tiercel {

/// Starts when it is made, and is recorded only by `finish`, so that what fails does not count.
/// Without a recorder, or with both groups off, it does nothing.
class Measurement {
 public:
  /// Both must outlive it.
  Measurement(Recorder* recorder, std::string_view name) : recorder_(recorder), name_(name) {
    if (recorder_ != nullptr) {
      start();
    }
  }

  void finish() const {
    if (host_ || gpu_) {
      record();
    }
  }

 private:
  struct HostStart {
    int32_t thread;
    std::optional<int64_t> resident;
    /// CPU time is set against the wall time from before its clock is read, which takes a while.
    int64_t wall_before_cpu;
    int64_t cpu;
    int64_t wall;
  };

  void start();
  void record() const;

  Recorder* recorder_;
  std::string_view name_;
  std::optional<HostStart> host_;
  std::shared_ptr<const DeviceCounters> gpu_;
  DeviceCounters::Reading gpu_start_{};
  int64_t gpu_start_wall_ = 0;
};

/// Times each step, and takes that time out of the If or Loop round it.
class StepTimer final : public StepObserver {
 public:
  StepTimer(Recorder& recorder, size_t session, bool is_first_run)
      : recorder_(recorder), run_(recorder.begin_run(session, is_first_run)) {}

  void begin(const Program& program, size_t step) override;
  void end(const StepOperands& operands) override;
  void deliver(FunctionRef<void()> copy) override;

 private:
  struct OpenStep {
    const Step* step;
    size_t row;
    /// Before and after the recorder's own work.
    int64_t entered;
    int64_t started;
    /// Spent on the steps within, and on recording them.
    int64_t nested = 0;
  };

  Recorder& recorder_;
  const RecordedRun run_;
  std::vector<OpenStep> open_;
};

}  // namespace tiercel
