#include "profile/measurement.h"

#include <algorithm>
#include <thread>

namespace tiercel {
namespace {

// The kernel adds the time of other running threads in ticks, so a short interval can be charged
// more than the machine has.
double cpu_percent(int64_t cpu, int64_t wall) {
  static const double cores = std::max(std::thread::hardware_concurrency(), 1U);
  const double busy = static_cast<double>(cpu) / static_cast<double>(std::max<int64_t>(wall, 1));
  return 100 * std::clamp(busy, 0.0, cores);
}

}  // namespace

void Measurement::start() {
  if (recorder_->is_enabled(CounterGroup::kGpu)) {
    gpu_ = recorder_->gpu();
  }
  if (gpu_) {
    gpu_start_ = gpu_->read();
    gpu_start_wall_ = wall_nanoseconds();
  }
  if (recorder_->is_enabled(CounterGroup::kCpu)) {
    // Braces evaluate in order, so the slow readings stay outside the wall time.
    host_ = HostStart{thread_number(), resident_bytes(), wall_nanoseconds(), cpu_nanoseconds(),
                      wall_nanoseconds()};
  }
}

void Measurement::record() const {
  IntervalSample sample;
  if (gpu_) {
    const DeviceCounters::Reading now = gpu_->read();
    const double busy_ms = now.busy_ms - gpu_start_.busy_ms;
    const int64_t wall = std::max<int64_t>(wall_nanoseconds() - gpu_start_wall_, 1);
    const double wall_ms = static_cast<double>(wall) / 1e6;
    sample.gpu = {{busy_ms, now.bytes - gpu_start_.bytes}, 100 * busy_ms / wall_ms};
  }
  if (host_) {
    const int64_t duration = wall_nanoseconds() - host_->wall;
    const int64_t cpu = cpu_nanoseconds() - host_->cpu;
    const double percent = cpu_percent(cpu, wall_nanoseconds() - host_->wall_before_cpu);
    sample.host = {host_->thread, host_->wall, duration, percent, std::nullopt};
    if (const std::optional<int64_t> resident = resident_bytes(); resident && host_->resident) {
      sample.host->resident_change = *resident - *host_->resident;
    }
  }
  recorder_->add_interval(name_, sample);
}

void StepTimer::begin(const Program& program, size_t step) {
  const int64_t entered = open_.empty() ? 0 : wall_nanoseconds();
  const size_t parent = open_.empty() ? Recorder::kNoRow : open_.back().row;
  open_.push_back(
      {&program.steps[step], recorder_.row_of(run_, program, step, parent), entered, 0});
  open_.back().started = wall_nanoseconds();
}

void StepTimer::end(const StepOperands& operands) {
  const int64_t now = wall_nanoseconds();
  const OpenStep ended = open_.back();
  open_.pop_back();
  const int64_t duration = now - ended.started;
  recorder_.add_call(
      run_, {ended.row, *ended.step, operands, ended.started, duration, duration - ended.nested});
  if (!open_.empty()) {
    open_.back().nested += wall_nanoseconds() - ended.entered;
  }
}

void StepTimer::deliver(FunctionRef<void()> copy) {
  const Measurement delivering(&recorder_, kDeliverPhase);
  copy();
  delivering.finish();
}

}  // namespace tiercel
