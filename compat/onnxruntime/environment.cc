#include "environment.h"

#include <mutex>

#include "functions.h"
#include "status.h"

struct OrtEnv {
  tiercel::ort::Environment settings;
  int references = 1;
};

struct OrtThreadingOptions {
  int threads = 0;
};

// Programs make these two and hand them back. Tiercel has no use for them.
struct OrtArenaCfg {};
struct OrtPrepackedWeightsContainer {};

namespace tiercel::ort {
namespace {

// Neither has a destructor, so a client's global Ort::Env may be released at any point of its exit.
constinit std::mutex env_mutex;
constinit OrtEnv* the_env = nullptr;

/// While there is one, asking for another gives it again, with its first settings.
void create(OrtLoggingLevel level, const char* log_id, Logger logger,
            const OrtThreadingOptions* threading, OrtEnv** out) {
  OrtEnv*& result = given(out);
  const std::lock_guard lock(env_mutex);
  if (the_env != nullptr) {
    ++the_env->references;
  } else {
    the_env = new OrtEnv{{level, log_id != nullptr ? log_id : "", logger,
                          threading != nullptr ? threading->threads : 0}};
  }
  result = the_env;
}

}  // namespace

Environment settings_of(const OrtEnv* env) {
  const std::lock_guard lock(env_mutex);
  return given(env).settings;
}

void CreateEnv(OrtLoggingLevel level, const char* log_id, OrtEnv** out) {
  create(level, log_id, {}, nullptr, out);
}

void CreateEnvWithCustomLogger(OrtLoggingFunction function, void* parameter, OrtLoggingLevel level,
                               const char* log_id, OrtEnv** out) {
  create(level, log_id, {function, parameter}, nullptr, out);
}

void CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char* log_id,
                                    const OrtThreadingOptions* threading, OrtEnv** out) {
  create(level, log_id, {}, threading, out);
}

void CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction function, void* parameter,
                                                   OrtLoggingLevel level, const char* log_id,
                                                   const OrtThreadingOptions* threading,
                                                   OrtEnv** out) {
  create(level, log_id, {function, parameter}, threading, out);
}

void CreateEnvWithOptions(const OrtEnvCreationOptions* options, OrtEnv** out) {
  create(static_cast<OrtLoggingLevel>(given(options).logging_severity_level), options->log_id,
         {options->custom_logging_function, options->custom_logging_param},
         options->threading_options, out);
}

void UpdateEnvWithCustomLogLevel(OrtEnv* env, OrtLoggingLevel level) {
  const std::lock_guard lock(env_mutex);
  given(env).settings.level = level;
}

void ReleaseEnv(OrtEnv* env) noexcept {
  const std::lock_guard lock(env_mutex);
  if (env != nullptr && env == the_env && --env->references == 0) {
    delete std::exchange(the_env, nullptr);
  }
}

void CreateThreadingOptions(OrtThreadingOptions** out) { hand_out(out); }
void ReleaseThreadingOptions(OrtThreadingOptions* options) noexcept { delete options; }

void SetGlobalIntraOpNumThreads(OrtThreadingOptions* options, int threads) {
  given(options).threads = threads;
}

void CreateArenaCfg(size_t /*limit*/, int /*strategy*/, int /*first_chunk*/, int /*dead_bytes*/,
                    OrtArenaCfg** out) {
  hand_out(out);
}

void CreateArenaCfgV2(const char* const* /*keys*/, const size_t* /*values*/, size_t /*count*/,
                      OrtArenaCfg** out) {
  hand_out(out);
}

void ReleaseArenaCfg(OrtArenaCfg* configuration) noexcept { delete configuration; }

void CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer** out) { hand_out(out); }

void ReleasePrepackedWeightsContainer(OrtPrepackedWeightsContainer* container) noexcept {
  delete container;
}

}  // namespace tiercel::ort
