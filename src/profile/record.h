// What a profiler has recorded, as the plain data from which every report is made.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "profile/work.h"
#include "tiercel/profiler.h"

namespace tiercel {

inline constexpr std::string_view kLoadPhase = "load";
inline constexpr std::string_view kCompilePhase = "compile";
inline constexpr std::string_view kBindPhase = "bind";
inline constexpr std::string_view kFirstRunPhase = "first run";
inline constexpr std::string_view kLaterRunsPhase = "later runs";
inline constexpr std::string_view kDeliverPhase = "deliver";
inline constexpr std::array kPhases{kLoadPhase,     kCompilePhase,   kBindPhase,
                                    kFirstRunPhase, kLaterRunsPhase, kDeliverPhase};

struct SessionDescription {
  std::string model;
  std::string device;
  std::string instruction_set;
  int threads;
};

/// What the calls of a step share for as long as its shapes stay the same.
struct CallShapes {
  std::vector<StepProfile::Operand> inputs;
  std::vector<StepProfile::Operand> outputs;
  Work work;
  /// The kind of copy that a Fetch made. Empty if it was a view, and for any other step.
  std::string_view copy;
};

struct TraceEvent {
  /// Null for an interval.
  std::shared_ptr<const CallShapes> shapes;
  /// Among the steps, or among the intervals.
  size_t index;
  int32_t thread;
  /// In nanoseconds since the profiler was made. A step's time includes the steps within it.
  int64_t start;
  int64_t duration;
  std::optional<int64_t> gpu_duration = {};
};

/// Intervals and steps without a sample are included, since events may refer to them.
struct Record {
  std::vector<SessionDescription> sessions;
  std::vector<IntervalProfile> intervals;
  std::vector<StepProfile> steps;
  /// In the order in which they ended.
  std::vector<TraceEvent> events;
  int64_t dropped_events = 0;
};

inline bool has_samples(const IntervalProfile& interval) {
  return interval.wall_ms || interval.gpu_ms;
}
inline bool has_samples(const StepProfile& step) { return step.wall_ms.count > 0; }

inline double total_of(const Statistic& statistic) {
  return statistic.mean * static_cast<double>(statistic.count);
}

/// What shares and speeds are reckoned from: the time of the processor that did the work.
inline const Statistic& time_of(const StepProfile& step) {
  return step.gpu_ms ? *step.gpu_ms : step.wall_ms;
}

inline bool is_cpu(std::string_view device) { return device == "cpu"; }

/// GFLOP/s or GB/s. Nothing for a step that does no such work.
inline std::optional<double> billions_per_second(double amount, double milliseconds) {
  return amount > 0 && milliseconds > 0 ? std::optional(amount / milliseconds / 1e6) : std::nullopt;
}

}  // namespace tiercel
