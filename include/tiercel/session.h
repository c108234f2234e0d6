// A model compiled for a device, and the ways to run it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tiercel/device.h"
#include "tiercel/export.h"
#include "tiercel/model.h"
#include "tiercel/profiler.h"
#include "tiercel/value.h"

namespace tiercel {

enum class OptimizationLevel {
  kNone,   ///< Each node runs as written.
  kBasic,  ///< Constants and arithmetic on shapes are folded.
  kAll,    ///< Nodes are also fused.
};

enum class LogLevel { kVerbose, kInfo, kWarning, kError, kOff };

/// The views are valid only during the call of the sink.
struct LogMessage {
  LogLevel level;
  std::string_view log_id;
  std::string_view text;
};

struct SessionOptions {
  /// Threads for one run, the caller's included. 0 means as many as CPU affinity and the
  /// container's quota allow, in a pool that all such Sessions share. Results do not depend on it.
  int threads = 0;
  /// If it cannot be used, making the Session throws: another never stands in for it.
  Device device = {};
  /// Whether the CPU may compute the nodes that the GPU has no kernel for. If not, such a node
  /// makes the Session throw. Arithmetic on sizes is the CPU's in either case.
  bool allow_cpu_fallback = true;
  /// Whether the GPU may round the factors of float32 products to TF32's 10 bits, for speed.
  bool allow_tf32 = false;
  OptimizationLevel optimization = OptimizationLevel::kAll;
  /// The best instruction set to use: "avx512", "avx2", "sse4", "neon", "generic", or "portable"
  /// for the reference kernels. If empty, the environment variable TIERCEL_ISA is read; if that is
  /// unset too, the processor's best is used.
  std::string instruction_set = {};
  /// The most bytes of the host's memory that packed weights, working memory and the results still
  /// alive may take together; 0 for no limit. What would exceed it throws kOutOfMemory instead.
  int64_t memory_limit = 0;
  std::string log_id = {};
  LogLevel log_level = LogLevel::kWarning;
  /// Receives messages at `log_level` and above, on any thread that uses the Session. Without a
  /// sink they go to standard error.
  std::function<void(const LogMessage&)> log_sink = {};

  std::vector<CustomOperator> custom_operators = {};
  /// Records the Session's phases and steps.
  std::optional<Profiler> profiler = {};
};

struct RunOptions {
  /// Asked on the running thread before each step and each turn of a loop. Once it returns true,
  /// the run throws an Error with the code kCancelled.
  std::function<bool()> cancelled = {};
  /// A cudaStream_t in which to queue the GPU's work, after what it holds already. Without one, a
  /// run has a stream of its own, and follows the default stream if it binds memory of the GPU.
  /// Either way it returns when its work is done.
  void* stream = nullptr;
};

/// One step of a compiled model.
struct StepInfo {
  /// The operator, which may be one of our own, such as a copy between devices.
  std::string op;
  /// The model's nodes that it stands for: several after a fusion, and none for a copy.
  std::vector<NodeInfo> nodes;
  Device device;
  /// "view" if it moves no data.
  std::string kernel;
  /// Why the CPU computes it in a Session for a GPU. Empty if it is no such fallback.
  std::string fallback;
  /// How many If and Loop steps it lies within.
  int depth = 0;
};

using NamedValue = std::pair<std::string, Value>;

/// The outputs of a run, in the order asked for. They outlive the Session and own their memory,
/// except that a tensor within a sequence, map or optional that was passed through is the input's.
class TIERCEL_API Results {
 public:
  Results() = default;
  explicit Results(std::vector<NamedValue> values) : values_(std::move(values)) {}

  /// Both throw if there is no such output.
  const Value& operator[](std::string_view name) const;
  const Value& operator[](size_t index) const;

  size_t size() const { return values_.size(); }
  std::vector<NamedValue>::const_iterator begin() const { return values_.begin(); }
  std::vector<NamedValue>::const_iterator end() const { return values_.end(); }

 private:
  std::vector<NamedValue> values_;
};

class Binding;

/// A handle: copies share one compiled model. `run` may be called from many threads at once.
class TIERCEL_API Session {
 public:
  explicit Session(const Model& model, const SessionOptions& options = {});
  explicit Session(const std::filesystem::path& path, const SessionOptions& options = {});
  explicit Session(std::span<const std::byte> bytes, const SessionOptions& options = {});

  const Model& model() const;
  const std::vector<ValueInfo>& inputs() const { return model().inputs(); }
  const std::vector<ValueInfo>& outputs() const { return model().outputs(); }
  const ModelMetadata& metadata() const { return model().metadata(); }

  /// The outputs with the shapes that follow from the inputs' declared ones. Those of `outputs` are
  /// the file's own notes, which may say less, or be wrong.
  std::vector<ValueInfo> computed_outputs() const;

  /// The options in force, with `threads` and `instruction_set` resolved.
  const SessionOptions& options() const;

  /// In the order in which they run. An If or a Loop is followed by the steps within it.
  std::vector<StepInfo> steps() const;

  /// Computes the named outputs, or all if none is named. Inputs are read in place and never
  /// written to; they may lie on the Session's device, and results lie on the CPU. Any other value
  /// of the main graph may be named too; a run that names other such values than the last one
  /// compiles the model again.
  Results run(const std::vector<NamedValue>& inputs, const std::vector<std::string>& outputs = {},
              const RunOptions& options = {}) const;

  /// Computes the binding's outputs from its inputs. Once warm, it allocates nothing. If it fails,
  /// bound outputs that share no memory with an input may have been written in part.
  void run(Binding& binding, const RunOptions& options = {}) const;

  /// The same two on a thread of their own. The future keeps the Session and the values alive,
  /// delivers any Error, and waits for the run when it is destroyed.
  [[nodiscard]] std::future<Results> run_async(std::vector<NamedValue> inputs,
                                               std::vector<std::string> outputs = {},
                                               RunOptions options = {}) const;
  [[nodiscard]] std::future<void> run_async(Binding& binding, RunOptions options = {}) const;

  /// Gives back the working memory that is kept for the next run, which is as large as the largest
  /// so far needed. Runs may go on meanwhile. A run that lacks memory does this too.
  void trim() const;

 private:
  struct State;
  friend class Binding;
  std::shared_ptr<State> state_;
};

}  // namespace tiercel
