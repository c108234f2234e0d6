// A session, as ONNX Runtime describes and profiles one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "allocators.h"
#include "async_queue.h"
#include "options.h"
#include "tiercel/session.h"

namespace tiercel::ort {

/// The file of a session's profile, which is written at the latest when the session ends.
class Trace {
 public:
  /// Without a profiler, there is none.
  Trace(std::optional<Profiler> profiler, const std::string& prefix);
  ~Trace();

  /// Writes the file and gives its name, which is empty if there is none or it has been written.
  std::string end();
  /// In nanoseconds since 1970, or 0.
  uint64_t start_time() const { return start_time_; }

 private:
  std::mutex mutex_;
  std::optional<Profiler> profiler_;
  std::string name_;
  std::filesystem::path path_;
  uint64_t start_time_ = 0;
};

/// What a run needs. Bindings and unfinished runs keep it alive.
class Runner {
 public:
  /// `stream` is the program's own, for a GPU, or null.
  Runner(Session session, void* stream);

  const Session& session() const { return session_; }
  void* stream() const { return stream_; }

  /// Both give null if the model has none of that name.
  const ValueInfo* find_input(std::string_view name) const;
  const ValueInfo* find_output(std::string_view name) const;

 private:
  using ByName = std::unordered_map<std::string_view, const ValueInfo*>;
  /// Views of the session's model.
  struct Declarations {
    ByName inputs;
    ByName outputs;
  };

  Session session_;
  void* stream_;
  std::shared_ptr<const Declarations> declarations_;
};

}  // namespace tiercel::ort

struct OrtSession {
  OrtSession(const tiercel::Session& session, const OrtSessionOptions& options);

  tiercel::ort::Runner runner;
  std::vector<tiercel::ValueInfo> inputs;
  std::vector<tiercel::ValueInfo> outputs;
  OrtMemoryInfo memory;
  tiercel::ort::Trace trace;
  /// Last, so that its runs have ended before the trace is written.
  tiercel::ort::AsyncQueue queue;
};
