// The options of sessions and of runs.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "environment.h"
#include "key_values.h"
#include "tiercel/session.h"

namespace tiercel::ort {

/// Any thread may raise it, and copies share it.
using Flag = std::shared_ptr<std::atomic<bool>>;

struct Provider {
  Device device = {};
  bool allow_tf32 = false;
  void* stream = nullptr;
};

}  // namespace tiercel::ort

struct OrtSessionOptions {
  int threads = 0;
  bool has_own_threads = true;
  tiercel::OptimizationLevel optimization = tiercel::OptimizationLevel::kAll;
  /// The first that was appended, which gets every node that it can compute.
  std::optional<tiercel::ort::Provider> provider = {};

  // The environment's stand in for these, while they are unset.
  std::string log_id = {};
  int log_severity = -1;
  tiercel::ort::Logger logger = {};

  std::optional<std::string> profile_prefix = {};
  std::string optimized_model_path = {};
  std::map<std::string, int64_t> sizes_by_name = {};
  std::map<std::string, int64_t> sizes_by_denotation = {};
  tiercel::ort::Entries entries = {};
  tiercel::ort::Flag cancels_load = std::make_shared<std::atomic<bool>>();

  tiercel::SessionOptions for_engine(const tiercel::ort::Environment& environment) const;
};

struct OrtRunOptions {
  tiercel::ort::Flag terminate = std::make_shared<std::atomic<bool>>();

  // These are only kept for the program to read back: a run logs nothing of its own.
  int log_verbosity = 0;
  int log_severity = -1;
  std::string tag = {};
  tiercel::ort::Entries entries = {};
};
