#include <algorithm>
#include <cstring>

#include "functions.h"
#include "options.h"
#include "status.h"

namespace tiercel::ort {
namespace {

/// The most that the engine takes. ONNX Runtime takes any number.
constexpr int kMaxThreads = 1024;

// LogLevel has the numbers of OrtLoggingLevel, with kOff for the fatal errors that we never log.
LogLevel to_log_level(int severity) {
  require(severity >= 0 && severity <= static_cast<int>(OrtLoggingLevel::kFatal),
          "expected a log severity from 0 to 4, found {}", severity);
  return static_cast<LogLevel>(severity);
}

void forward(const Logger& logger, const LogMessage& message) {
  logger.function(logger.parameter, static_cast<OrtLoggingLevel>(message.level), "onnxruntime",
                  std::string(message.log_id).c_str(), "tiercel",
                  std::string(message.text).c_str());
}

}  // namespace

void CreateSessionOptions(OrtSessionOptions** out) { hand_out(out); }
void ReleaseSessionOptions(OrtSessionOptions* options) noexcept { delete options; }

void CloneSessionOptions(const OrtSessionOptions* options, OrtSessionOptions** out) {
  OrtSessionOptions clone = given(options);
  clone.cancels_load = std::make_shared<std::atomic<bool>>(options->cancels_load->load());
  hand_out(out, std::move(clone));
}

void SetIntraOpNumThreads(OrtSessionOptions* options, int threads) {
  given(options).threads = threads;
}

void DisablePerSessionThreads(OrtSessionOptions* options) {
  given(options).has_own_threads = false;
}

void SetSessionGraphOptimizationLevel(OrtSessionOptions* options, GraphOptimizationLevel level) {
  switch (level) {
    case GraphOptimizationLevel::kNone:
      given(options).optimization = OptimizationLevel::kNone;
      return;
    case GraphOptimizationLevel::kBasic:
      given(options).optimization = OptimizationLevel::kBasic;
      return;
    case GraphOptimizationLevel::kExtended:
    case GraphOptimizationLevel::kLayout:
    case GraphOptimizationLevel::kAll:
      given(options).optimization = OptimizationLevel::kAll;
      return;
  }
  fail(OrtErrorCode::kInvalidArgument,
       "expected a graph optimization level of 0, 1, 2, 3 or 99, found {}",
       static_cast<int>(level));
}

void SetSessionLogId(OrtSessionOptions* options, const char* log_id) {
  given(options).log_id = given_text(log_id);
}

void SetSessionLogSeverityLevel(OrtSessionOptions* options, int severity) {
  given(options).log_severity = severity;
}

void SetUserLoggingFunction(OrtSessionOptions* options, OrtLoggingFunction function,
                            void* parameter) {
  given(options).logger = {function, parameter};
}

void EnableProfiling(OrtSessionOptions* options, const char* prefix) {
  given(options).profile_prefix = given_text(prefix);
}

void DisableProfiling(OrtSessionOptions* options) { given(options).profile_prefix.reset(); }

void SetOptimizedModelFilePath(OrtSessionOptions* options, const char* path) {
  given(options).optimized_model_path = given_text(path);
}

void AddFreeDimensionOverride(OrtSessionOptions* options, const char* denotation, int64_t size) {
  given(options).sizes_by_denotation[given_text(denotation)] = size;
}

void AddFreeDimensionOverrideByName(OrtSessionOptions* options, const char* name, int64_t size) {
  given(options).sizes_by_name[given_text(name)] = size;
}

void SessionOptionsSetLoadCancellationFlag(OrtSessionOptions* options, bool cancel) {
  *given(options).cancels_load = cancel;
}

void AddSessionConfigEntry(OrtSessionOptions* options, const char* key, const char* value) {
  require(given(key) != 0, "expected the key of a config entry, found an empty text");
  given(options).entries[key] = given_text(value);
}

void HasSessionConfigEntry(const OrtSessionOptions* options, const char* key, int* out) {
  given(out) = given(options).entries.contains(given_text(key)) ? 1 : 0;
}

/// Without a buffer, it tells the size.
void GetSessionConfigEntry(const OrtSessionOptions* options, const char* key, char* buffer,
                           size_t* size) {
  const char* value = find_entry(given(options).entries, given_text(key));
  require(value != nullptr, "the session config entry '{}' was not found", key);
  const size_t room = std::exchange(given(size), std::strlen(value) + 1);
  if (buffer != nullptr) {
    require(room >= *size, "expected a buffer of {} bytes, found {}", *size, room);
    std::memcpy(buffer, value, *size);
  }
}

void GetSessionOptionsConfigEntries(const OrtSessionOptions* options, OrtKeyValuePairs** out) {
  hand_out(out, given(options).entries);
  (*out)->list_entries();
}

}  // namespace tiercel::ort

tiercel::SessionOptions OrtSessionOptions::for_engine(
    const tiercel::ort::Environment& environment) const {
  using namespace tiercel::ort;
  const Provider chosen = provider.value_or(Provider{});
  const char* disables_fallback = find_entry(entries, "session.disable_cpu_ep_fallback");
  tiercel::SessionOptions options{
      .threads = std::clamp(has_own_threads ? threads : environment.threads, 0, kMaxThreads),
      .device = chosen.device,
      .allow_cpu_fallback =
          disables_fallback == nullptr || std::string_view(disables_fallback) != "1",
      .allow_tf32 = chosen.allow_tf32,
      .optimization = optimization,
      .log_id = log_id.empty() ? environment.log_id : log_id,
      .log_level =
          to_log_level(log_severity == -1 ? static_cast<int>(environment.level) : log_severity),
  };
  if (const Logger used = logger.function ? logger : environment.logger; used.function) {
    options.log_sink = [used](const tiercel::LogMessage& message) { forward(used, message); };
  }
  if (profile_prefix) {
    options.profiler.emplace();
  }
  return options;
}
