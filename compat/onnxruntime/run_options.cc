#include "functions.h"
#include "options.h"
#include "status.h"

namespace tiercel::ort {

void CreateRunOptions(OrtRunOptions** out) { hand_out(out); }
void ReleaseRunOptions(OrtRunOptions* options) noexcept { delete options; }

void RunOptionsSetTerminate(OrtRunOptions* options) { *given(options).terminate = true; }
void RunOptionsUnsetTerminate(OrtRunOptions* options) { *given(options).terminate = false; }

void RunOptionsSetRunLogVerbosityLevel(OrtRunOptions* options, int verbosity) {
  given(options).log_verbosity = verbosity;
}

void RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions* options, int* out) {
  given(out) = given(options).log_verbosity;
}

void RunOptionsSetRunLogSeverityLevel(OrtRunOptions* options, int severity) {
  given(options).log_severity = severity;
}

void RunOptionsGetRunLogSeverityLevel(const OrtRunOptions* options, int* out) {
  given(out) = given(options).log_severity;
}

void RunOptionsSetRunTag(OrtRunOptions* options, const char* tag) {
  if (tag != nullptr) {
    given(options).tag = tag;
  }
}

void RunOptionsGetRunTag(const OrtRunOptions* options, const char** out) {
  given(out) = given(options).tag.c_str();
}

void AddRunConfigEntry(OrtRunOptions* options, const char* key, const char* value) {
  given(options).entries[given_text(key)] = given_text(value);
}

const char* GetRunConfigEntry(const OrtRunOptions* options, const char* key) noexcept {
  return key != nullptr ? find_entry(options->entries, key) : nullptr;
}

}  // namespace tiercel::ort
