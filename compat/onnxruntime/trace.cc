#include <array>
#include <chrono>
#include <cstdio>
#include <ctime>

#include "functions.h"
#include "session.h"

namespace tiercel::ort {

Trace::Trace(std::optional<Profiler> profiler, const std::string& prefix)
    : profiler_(std::move(profiler)) {
  if (!profiler_) {
    return;
  }
  const auto now = std::chrono::system_clock::now();
  start_time_ = std::chrono::nanoseconds(now.time_since_epoch()).count();
  const std::time_t seconds = std::chrono::system_clock::to_time_t(now);
  std::tm local = {};
  std::array<char, 32> date = {};
  std::strftime(date.data(), date.size(), "%Y-%m-%d_%H-%M-%S", localtime_r(&seconds, &local));
  // Microseconds keep apart the files of sessions that start together.
  name_ = fmt::format("{}_{}_{:06}.json", prefix, date.data(), start_time_ / 1000 % 1'000'000);
  path_ = std::filesystem::absolute(name_);
}

Trace::~Trace() {
  try {
    end();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tiercel: error: %s\n", error.what());
  }
}

std::string Trace::end() {
  const std::lock_guard lock(mutex_);
  if (!profiler_) {
    return "";
  }
  profiler_->save(path_, ReportFormat::kTrace);
  profiler_->disable(CounterGroup::kCpu);
  profiler_->disable(CounterGroup::kGpu);
  profiler_->reset();
  profiler_.reset();
  return name_;
}

void SessionEndProfiling(OrtSession* session, OrtAllocator* allocator, char** out) {
  hand_out_text(given(session).trace.end(), allocator, out);
}

void SessionGetProfilingStartTimeNs(const OrtSession* session, uint64_t* out) {
  given(out) = given(session).trace.start_time();
}

}  // namespace tiercel::ort
