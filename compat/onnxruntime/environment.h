// The process's one OrtEnv, of which a session takes its defaults for logging and threads.
#pragma once

#include <string>

#include "abi.h"

namespace tiercel::ort {

struct Logger {
  OrtLoggingFunction function = nullptr;  ///< Without one, messages go to standard error.
  void* parameter = nullptr;
};

struct Environment {
  OrtLoggingLevel level;
  std::string log_id;
  Logger logger = {};
  /// For the sessions that have no threads of their own.
  int threads = 0;
};

Environment settings_of(const OrtEnv* env);

}  // namespace tiercel::ort
