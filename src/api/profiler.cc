#include "tiercel/profiler.h"

#include "base/file.h"
#include "profile/measurement.h"
#include "profile/reports.h"

namespace tiercel {
namespace {

template <class Item>
std::vector<Item> with_samples(std::vector<Item> items) {
  std::erase_if(items, [](const Item& item) { return !has_samples(item); });
  return items;
}

}  // namespace

struct Profiler::Interval::State {
  State(std::shared_ptr<Recorder> owner, std::string_view text)
      : recorder(std::move(owner)), name(text), measurement(recorder.get(), name) {}

  const std::shared_ptr<Recorder> recorder;
  const std::string name;
  const Measurement measurement;
};

Profiler::Interval::Interval(std::unique_ptr<State> state) : state_(std::move(state)) {}

Profiler::Interval::Interval(Interval&&) noexcept = default;

Profiler::Interval& Profiler::Interval::operator=(Interval&& other) noexcept {
  if (this != &other) {
    stop();
    state_ = std::move(other.state_);
  }
  return *this;
}

Profiler::Interval::~Interval() { stop(); }

void Profiler::Interval::stop() noexcept {
  try {
    if (const std::unique_ptr<State> state = std::move(state_)) {
      state->measurement.finish();
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // A lost sample is not worth an abort.
  }
}

Profiler::Profiler() : state_(std::make_shared<State>()) {}

void Profiler::enable(CounterGroup group) const { state_->set_enabled(group, true); }

void Profiler::disable(CounterGroup group) const { state_->set_enabled(group, false); }

void Profiler::reset(CounterGroup group) const { state_->reset(group); }

void Profiler::reset() const {
  reset(CounterGroup::kCpu);
  reset(CounterGroup::kGpu);
}

Profiler::Interval Profiler::interval(std::string_view name) const {
  if (!state_->is_enabled(CounterGroup::kCpu) &&
      !(state_->is_enabled(CounterGroup::kGpu) && state_->gpu())) {
    return Interval(nullptr);
  }
  state_->check_room_for(name);
  return Interval(std::make_unique<Interval::State>(state_, name));
}

std::vector<IntervalProfile> Profiler::intervals() const {
  return with_samples(state_->snapshot(/*with_events=*/false).intervals);
}

std::vector<StepProfile> Profiler::steps() const {
  return with_samples(state_->snapshot(/*with_events=*/false).steps);
}

std::string Profiler::report(ReportFormat format) const {
  switch (format) {
    case ReportFormat::kTable:
      return table_report(state_->snapshot(/*with_events=*/false));
    case ReportFormat::kJson:
      return json_report(state_->snapshot(/*with_events=*/false));
    case ReportFormat::kTrace:
      return trace_report(state_->snapshot(/*with_events=*/true));
    case ReportFormat::kHtml:
      return html_report(state_->snapshot(/*with_events=*/true));
  }
  fail(ErrorCode::kInvalidArgument, "expected a ReportFormat, found {}", static_cast<int>(format));
}

void Profiler::save(const std::filesystem::path& path, ReportFormat format) const {
  write_file(path, {report(format)});
}

}  // namespace tiercel
