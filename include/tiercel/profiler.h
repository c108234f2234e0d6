// Where the time goes: the phases of Sessions, each step of their runs, and the caller's intervals.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tiercel/dtype.h"
#include "tiercel/export.h"
#include "tiercel/tensor.h"

namespace tiercel {

enum class CounterGroup {
  kCpu,  ///< Wall time, CPU use, resident memory, the steps and the trace.
  kGpu,  ///< GPU time, use and memory, while a Session on a GPU lives.
};

enum class ReportFormat {
  kTable,  ///< Text for a terminal.
  kJson,
  kTrace,  ///< Chrome's trace events, of which the first 100,000 since a reset are kept.
  kHtml,   ///< One page with a timeline and a roofline, for which it briefly measures the machine.
};

/// The samples of one counter.
struct Statistic {
  int64_t count = 0;
  double mean = 0;
  double minimum = 0;
  double maximum = 0;
};

/// All intervals of one name. A counter is absent, not zero, if it was off or the machine lacks it.
struct IntervalProfile {
  std::string name;
  std::optional<Statistic> wall_ms = {};
  /// Of the whole process. 100 is one busy core.
  std::optional<Statistic> cpu_percent = {};
  /// The change from start to end, as is `gpu_bytes`.
  std::optional<Statistic> resident_bytes = {};
  std::optional<Statistic> gpu_ms = {};
  /// `gpu_ms` as a share of the interval. Runs that overlap can take it past 100.
  std::optional<Statistic> gpu_percent = {};
  std::optional<Statistic> gpu_bytes = {};
};

/// One step of a compiled model, over a Session's later runs, or its first while there is no other.
struct StepProfile {
  /// A sequence, map or optional has no element type.
  struct Operand {
    DType dtype;
    Shape shape;
  };

  /// Sessions count from 0, in the order in which they were given the Profiler.
  int64_t session = 0;
  /// A step within an If or a Loop follows it, and is one deeper.
  int depth = 0;
  /// The model's nodes that it computes. One without a name goes by its first output's.
  std::vector<std::string> nodes;
  std::string op;
  std::string kernel;
  std::string device;
  /// Why the CPU computes it in a Session for a GPU. Empty if it is no such fallback.
  std::string fallback;
  /// As the kernel saw them in the last call, so perhaps with channels last.
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  bool shapes_vary = false;
  /// Of each call, without the steps within it.
  Statistic wall_ms;
  /// The GPU's own time, if it did the step. The wall time then includes waiting for it.
  std::optional<Statistic> gpu_ms;
  /// The arithmetic operations, and the bytes read and written, of the mean call.
  double flops = 0;
  double bytes = 0;
};

/// A handle: copies share one record, and any number of threads and Sessions may use it at once.
/// A Session that gets it in its options records its steps, and the intervals "load", "compile",
/// "bind", "first run" and "later runs"; on a GPU also "deliver", in which results are copied.
/// Its memory is bounded however many runs there are.
class TIERCEL_API Profiler {
 public:
  /// Measures until `stop` or its destruction. It keeps the record alive.
  class TIERCEL_API Interval {
   public:
    Interval(Interval&&) noexcept;
    Interval& operator=(Interval&&) noexcept;
    ~Interval();

    /// Only the first call counts.
    void stop() noexcept;

   private:
    struct State;
    friend class Profiler;
    explicit Interval(std::unique_ptr<State> state);
    std::unique_ptr<State> state_;
  };

  /// Both groups start enabled.
  Profiler();
  // Declared so that moving copies, and no handle is ever empty.
  Profiler(const Profiler&) = default;
  Profiler& operator=(const Profiler&) = default;

  /// Intervals and runs that have begun go on as they began.
  void enable(CounterGroup group) const;
  void disable(CounterGroup group) const;
  /// Forgets what one group has recorded, or everything.
  void reset(CounterGroup group) const;
  void reset() const;

  /// Intervals may nest and overlap. Throws if there are 10,000 other names already.
  [[nodiscard]] Interval interval(std::string_view name) const;

  /// The phases, and then the caller's intervals in the order in which they first ended.
  std::vector<IntervalProfile> intervals() const;
  /// The steps that ran, in order.
  std::vector<StepProfile> steps() const;

  std::string report(ReportFormat format = ReportFormat::kTable) const;
  /// Writes the report whole or not at all.
  void save(const std::filesystem::path& path, ReportFormat format) const;

 private:
  struct State;
  friend struct ProfilerAccess;
  std::shared_ptr<State> state_;
};

}  // namespace tiercel
