#include "profile/recorder.h"

#include <algorithm>

#include "ops/custom.h"
#include "ops/movement.h"
#include "tiercel/model.h"

namespace tiercel {
namespace {

constexpr double kNanosecondsPerMillisecond = 1e6;

/// Moves a mean of `count - 1` samples to that of `count`.
void add_to_mean(double& mean, double sample, int64_t count) {
  mean += (sample - mean) / static_cast<double>(count);
}

void add(Statistic& statistic, double sample) {
  const bool is_first = statistic.count++ == 0;
  add_to_mean(statistic.mean, sample, statistic.count);
  statistic.minimum = is_first ? sample : std::min(statistic.minimum, sample);
  statistic.maximum = is_first ? sample : std::max(statistic.maximum, sample);
}

void add(std::optional<Statistic>& statistic, double sample) {
  add(statistic ? *statistic : statistic.emplace(), sample);
}

StepProfile describe(const Program& program, const Step& step, const std::string& device) {
  StepProfile profile;
  for (const auto& node : step.origin.nodes) {
    const bool is_named = !node->name.empty() || node->outputs.empty();
    profile.nodes.push_back(is_named ? node->name : node->outputs.front());
  }
  const bool is_custom = step.definition->name == kCustomOp && !step.origin.nodes.empty();
  profile.op = is_custom ? step.origin.nodes.front()->op : step.definition->name;
  profile.kernel = is_custom ? "custom" : (step.kernel ? step.kernel->name() : "view");
  profile.device = program.involves_device(step) ? device : "cpu";
  profile.fallback = step.fallback;
  return profile;
}

/// A Fetch has no kernel: where the caller has the input decides whether it copies.
std::string_view copy_made_by(const Step& step, const StepOperands& operands) {
  if (step.definition->name != kFetchOp) {
    return {};
  }
  const Operand& input = *operands.inputs[0];
  const Operand& output = *operands.outputs[0];
  if (input.place == output.place) {
    return input.data == output.data ? "" : "copy";
  }
  return output.place == Place::kDevice ? "upload" : "download";
}

template <class Pointer>
std::vector<StepProfile::Operand> shapes_of(std::span<Pointer> operands) {
  std::vector<StepProfile::Operand> shapes;
  for (const Operand* operand : operands) {
    if (operand != nullptr) {
      shapes.push_back({operand->dtype, to_shape(operand->shape)});
    }
  }
  return shapes;
}

/// `shapes` are those of another call of the same step.
template <class Pointer>
bool have_shapes(std::span<Pointer> operands, const std::vector<StepProfile::Operand>& shapes) {
  auto next = shapes.begin();
  return std::ranges::all_of(operands, [&](const Operand* operand) {
    return operand == nullptr || std::ranges::equal(operand->shape, next++->shape);
  });
}

std::shared_ptr<const CallShapes> describe_call(const StepSample& sample, std::string_view copy) {
  const StepOperands& operands = sample.operands;
  Work work = count_work(sample.step, operands);
  if (!copy.empty()) {
    work.bytes = 2 * static_cast<double>(operands.inputs[0]->byte_size());
  }
  return std::make_shared<CallShapes>(
      CallShapes{shapes_of(operands.inputs), shapes_of(operands.outputs), work, copy});
}

}  // namespace

Recorder::Recorder() { start_intervals_anew(); }

void Recorder::start_intervals_anew() {
  intervals_.clear();
  interval_indices_.clear();
  for (const std::string_view phase : kPhases) {
    interval_indices_.emplace(phase, intervals_.size());
    intervals_.push_back({std::string(phase)});
  }
}

void Recorder::set_enabled(CounterGroup group, bool enabled) {
  enabled_.at(static_cast<size_t>(group)) = enabled;
}

void Recorder::reset(CounterGroup group) {
  const std::lock_guard lock(mutex_);
  for (IntervalProfile& interval : intervals_) {
    if (group == CounterGroup::kCpu) {
      interval.wall_ms = interval.cpu_percent = interval.resident_bytes = std::nullopt;
    } else {
      interval.gpu_ms = interval.gpu_percent = interval.gpu_bytes = std::nullopt;
    }
  }
  if (group == CounterGroup::kCpu) {
    ++generation_;
    rows_.clear();
    row_indices_.clear();
    events_.clear();
    dropped_events_ = 0;
  } else {
    std::ranges::for_each(rows_, [](Row& row) { row.profile.gpu_ms.reset(); });
    std::ranges::for_each(events_, [](TraceEvent& event) { event.gpu_duration.reset(); });
  }
  if (std::ranges::none_of(intervals_, [](const auto& kept) { return has_samples(kept); })) {
    start_intervals_anew();
  }
}

size_t Recorder::add_session(SessionDescription session,
                             const std::shared_ptr<DeviceCounters>& counters) {
  const std::lock_guard lock(mutex_);
  if (counters) {
    gpu_ = counters;
  }
  has_later_runs_.push_back(false);
  sessions_.push_back(std::move(session));
  return sessions_.size() - 1;
}

std::shared_ptr<const DeviceCounters> Recorder::gpu() const {
  const std::lock_guard lock(mutex_);
  return gpu_.lock();
}

void Recorder::check_room_for(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  require(
      intervals_.size() < kPhases.size() + kMaxIntervalNames || interval_indices_.contains(name),
      "expected at most {} names of intervals between resets, found another: '{}'",
      kMaxIntervalNames, name);
}

void Recorder::add_interval(std::string_view name, const IntervalSample& sample) {
  const std::lock_guard lock(mutex_);
  auto found = interval_indices_.find(name);
  if (found == interval_indices_.end()) {
    intervals_.push_back({std::string(name)});
    found = interval_indices_.emplace(name, intervals_.size() - 1).first;
  }
  IntervalProfile& interval = intervals_[found->second];
  if (const auto& host = sample.host) {
    add(interval.wall_ms, static_cast<double>(host->duration) / kNanosecondsPerMillisecond);
    add(interval.cpu_percent, host->cpu_percent);
    if (host->resident_change) {
      add(interval.resident_bytes, static_cast<double>(*host->resident_change));
    }
    add_event({nullptr, found->second, host->thread, host->start, host->duration});
  }
  if (const auto& gpu = sample.gpu) {
    add(interval.gpu_ms, gpu->change.busy_ms);
    add(interval.gpu_percent, gpu->percent);
    add(interval.gpu_bytes, static_cast<double>(gpu->change.bytes));
  }
}

void Recorder::add_event(TraceEvent event) {
  if (events_.size() < kMaxTraceEvents) {
    event.start -= epoch_;
    events_.push_back(std::move(event));
  } else {
    ++dropped_events_;
  }
}

// A first run also plans, and touches its memory for the first time, which would blur the means.
RecordedRun Recorder::begin_run(size_t session, bool is_first) {
  const int32_t thread = thread_number();
  const std::lock_guard lock(mutex_);
  if (!is_first && !has_later_runs_[session]) {
    has_later_runs_[session] = true;
    for (Row& row : rows_) {
      if (row.profile.session == static_cast<int64_t>(session)) {
        row.profile.wall_ms = {};
        row.profile.gpu_ms.reset();
      }
    }
  }
  return {session, is_first, thread, is_enabled(CounterGroup::kGpu), generation_};
}

size_t Recorder::row_of(const RecordedRun& run, const Program& program, size_t step,
                        size_t parent) {
  const std::lock_guard lock(mutex_);
  if (run.generation != generation_) {
    return kNoRow;
  }
  const std::pair key(program.serial, step);
  if (const auto found = row_indices_.find(key); found != row_indices_.end()) {
    return found->second;
  }
  if (rows_.size() == kMaxSteps) {
    return kNoRow;
  }
  StepProfile profile = describe(program, program.steps[step], sessions_[run.session].device);
  profile.session = static_cast<int64_t>(run.session);
  profile.depth = parent == kNoRow ? 0 : rows_[parent].profile.depth + 1;
  rows_.push_back({std::move(profile), parent});
  return row_indices_[key] = rows_.size() - 1;
}

void Recorder::add_call(const RecordedRun& run, const StepSample& sample) {
  const std::lock_guard lock(mutex_);
  if (sample.row == kNoRow || run.generation != generation_) {
    return;
  }
  Row& row = rows_[sample.row];
  const auto& [inputs, outputs, device_nanoseconds] = sample.operands;
  const bool changed = !row.shapes || !have_shapes(inputs, row.shapes->inputs) ||
                       !have_shapes(outputs, row.shapes->outputs);
  const std::string_view copy = copy_made_by(sample.step, sample.operands);
  if (changed || copy != row.shapes->copy) {
    row.shapes = describe_call(sample, copy);
  }
  std::optional<int64_t> gpu_duration = run.times_gpu ? device_nanoseconds : std::nullopt;
  if (gpu_duration && !sample.step.kernel && copy.empty()) {
    gpu_duration = 0;  // All that was measured of a view is the clock itself.
  }
  add_event({row.shapes, sample.row, run.thread, sample.start, sample.duration, gpu_duration});
  if (run.is_first && has_later_runs_[run.session]) {
    return;
  }
  StepProfile& profile = row.profile;
  profile.shapes_vary = has_samples(profile) && (profile.shapes_vary || changed);
  if (!copy.empty()) {
    profile.kernel = copy;
    profile.device = sessions_[run.session].device;
  } else if (!sample.step.kernel && !has_samples(profile)) {
    profile.kernel = "view";  // The first run, which no longer counts, may have copied.
  }
  if (gpu_duration) {
    add(profile.gpu_ms, static_cast<double>(*gpu_duration) / kNanosecondsPerMillisecond);
  }
  add(profile.wall_ms, static_cast<double>(sample.own_duration) / kNanosecondsPerMillisecond);
  add_to_mean(profile.flops, row.shapes->work.flops, profile.wall_ms.count);
  add_to_mean(profile.bytes, row.shapes->work.bytes, profile.wall_ms.count);
}

// A branch that was first taken late, or another Session's steps, may lie anywhere among the rows.
std::vector<size_t> Recorder::rows_in_order() const {
  std::vector<std::vector<size_t>> paths;
  paths.reserve(rows_.size());
  for (const Row& row : rows_) {
    const auto session = static_cast<size_t>(row.profile.session);
    std::vector<size_t> path = row.parent == kNoRow ? std::vector{session} : paths[row.parent];
    path.push_back(paths.size());
    paths.push_back(std::move(path));
  }
  std::ranges::sort(paths);
  std::vector<size_t> order(paths.size());
  std::ranges::transform(paths, order.begin(), [](const auto& path) { return path.back(); });
  return order;
}

Record Recorder::snapshot(bool with_events) const {
  const std::lock_guard lock(mutex_);
  Record record{.sessions = sessions_, .intervals = intervals_, .dropped_events = dropped_events_};
  std::vector<size_t> positions(rows_.size());
  for (const size_t index : rows_in_order()) {
    positions[index] = record.steps.size();
    StepProfile& step = record.steps.emplace_back(rows_[index].profile);
    if (const auto& shapes = rows_[index].shapes) {
      step.inputs = shapes->inputs;
      step.outputs = shapes->outputs;
    }
  }
  if (with_events) {
    record.events = events_;
    for (TraceEvent& event : record.events) {
      event.index = event.shapes ? positions[event.index] : event.index;
    }
  }
  return record;
}

}  // namespace tiercel
