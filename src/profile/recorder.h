// What lies behind a Profiler handle: running totals and a bounded trace, under one lock.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "ops/device_counters.h"
#include "profile/process_counters.h"
#include "profile/record.h"

namespace tiercel {

inline constexpr size_t kMaxTraceEvents = 100'000;
inline constexpr size_t kMaxIntervalNames = 10'000;
/// Steps beyond these, of all Sessions together, are not recorded.
inline constexpr size_t kMaxSteps = 100'000;

/// One interval that has ended. Times are as in `wall_nanoseconds`.
struct IntervalSample {
  struct Host {
    int32_t thread;
    int64_t start;
    int64_t duration;
    double cpu_percent;
    std::optional<int64_t> resident_change;
  };

  struct Gpu {
    DeviceCounters::Reading change;
    double percent;
  };

  std::optional<Host> host;
  std::optional<Gpu> gpu;
};

/// A run whose steps are recorded.
struct RecordedRun {
  size_t session;
  bool is_first;
  int32_t thread;
  bool times_gpu;
  /// A reset ends the generation, and with it the recording of the runs that are under way.
  uint64_t generation;
};

/// One call of a step that has ended.
struct StepSample {
  size_t row;
  const Step& step;
  StepOperands operands;
  int64_t start;
  int64_t duration;
  /// Without the steps within it.
  int64_t own_duration;
};

class Recorder {
 public:
  static constexpr size_t kNoRow = SIZE_MAX;

  Recorder();

  bool is_enabled(CounterGroup group) const { return enabled_[static_cast<size_t>(group)]; }
  void set_enabled(CounterGroup group, bool enabled);
  void reset(CounterGroup group);

  /// Gives the Session's number. The GPU group reads the latest `counters`, while they live.
  size_t add_session(SessionDescription session, const std::shared_ptr<DeviceCounters>& counters);
  std::shared_ptr<const DeviceCounters> gpu() const;

  /// Throws if the name is new, and one too many.
  void check_room_for(std::string_view name) const;
  void add_interval(std::string_view name, const IntervalSample& sample);

  RecordedRun begin_run(size_t session, bool is_first);
  /// Where a step's calls are added up, or kNoRow. `parent` is the row of its If or Loop.
  size_t row_of(const RecordedRun& run, const Program& program, size_t step, size_t parent);
  void add_call(const RecordedRun& run, const StepSample& sample);

  Record snapshot(bool with_events) const;

 private:
  struct Row {
    StepProfile profile;
    size_t parent;
    std::shared_ptr<const CallShapes> shapes = {};
  };

  void add_event(TraceEvent event);
  void start_intervals_anew();
  std::vector<size_t> rows_in_order() const;

  const int64_t epoch_ = wall_nanoseconds();
  std::array<std::atomic<bool>, 2> enabled_{true, true};

  mutable std::mutex mutex_;
  uint64_t generation_ = 0;
  std::weak_ptr<const DeviceCounters> gpu_;
  std::vector<SessionDescription> sessions_;
  std::vector<bool> has_later_runs_;  // By session.
  std::vector<IntervalProfile> intervals_;
  std::map<std::string, size_t, std::less<>> interval_indices_;
  std::vector<Row> rows_;
  /// By the program's serial number and the step's index.
  std::map<std::pair<uint64_t, size_t>, size_t> row_indices_;
  std::vector<TraceEvent> events_;
  int64_t dropped_events_ = 0;
};

struct Profiler::State : Recorder {};

struct ProfilerAccess {
  /// Null if there is no profiler.
  static Recorder* recorder(const std::optional<Profiler>& profiler) {
    return profiler ? profiler->state_.get() : nullptr;
  }
};

}  // namespace tiercel
