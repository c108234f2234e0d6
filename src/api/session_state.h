// What lies behind a Session handle.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "api/as_engine.h"
#include "api/executable.h"
#include "ops/backend.h"
#include "profile/measurement.h"
#include "tiercel/session.h"

namespace tiercel {

class Cache;

/// Inputs are numbered as the model's required inputs, followed by its overridable ones.
struct __attribute__((visibility("hidden"))) Session::State {
  /// `name` is what a profile calls the model.
  State(Model source, const SessionOptions& requested, std::string name);

  size_t input_count() const { return model.inputs().size() + model.overridable_inputs().size(); }
  const ValueInfo& input(size_t index) const;

  /// Both throw if there is no such name.
  size_t input_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;
  bool has_output(std::string_view name) const { return output_indices_.contains(name); }

  /// Throws unless `device` is the CPU or the Session's own.
  void check_device(std::string_view role, std::string_view name, const Device& device) const;
  /// Throws unless `value` fits input `index`.
  void check_input(size_t index, const Value& value) const;

  /// `inputs` have been checked, and hold nothing where the caller left one out. `outputs` are the
  /// model's, followed by one for each of the `intermediates`.
  Receipt run(std::span<const Value> inputs, std::span<OutputRequest> outputs,
              const RunOptions& run_options, std::span<const std::string> intermediates = {});

  /// As Executable's, for a receipt that `run` gave.
  bool run_again(Receipt receipt, const RunOptions& run_options) {
    RunContext context{*pool, run_options.cancelled ? &run_options.cancelled : nullptr};
    return receipt != Receipt::kNone && run_options.stream == nullptr &&
           as_engine(budget_, [&] { return plain_->run_again(receipt, context); });
  }

  void trim();

  /// For runs that need no Variant. It alone assumes that the inputs' sizes are the usual ones. If
  /// it comes from a cache, the first call checks that, and may replace it.
  const std::shared_ptr<Executable>& plain() {
    if (awaits_check_.load(std::memory_order_acquire)) {
      check_cache();
    }
    return plain_;
  }

  std::vector<ValueInfo> computed_outputs();

  const Model model;
  SessionOptions options;
  /// Null without a profiler.
  Recorder* const recorder;
  const std::shared_ptr<Backend> backend;
  /// Null for the CPU.
  const std::shared_ptr<Backend> gpu;
  const std::shared_ptr<ThreadPool> pool;

 private:
  /// A program for other runs.
  struct Variant {
    std::vector<size_t> overridden;
    /// Inputs that are declared as scalars, but come with axes. They are
    /// numbered among the inputs of the program.
    std::vector<size_t> unranked;
    std::vector<std::string> intermediates;
    std::shared_ptr<Executable> executable;
  };

  void log(LogLevel level, FunctionRef<std::string()> text) const;
  std::shared_ptr<Executable> compile_with(const Variant& variant,
                                           SizeAssumptions* assumptions = nullptr) const;
  std::shared_ptr<Executable> compile_plain() const;
  std::shared_ptr<Executable> make_executable(const Graph& graph, Program program,
                                              std::span<const std::string> intermediates,
                                              SizeAssumptions assumptions) const;
  /// Null, after a warning, if the folder's cache is of no use.
  std::shared_ptr<Executable> open_cache();
  void check_cache();
  void warn_of_cache(std::string_view reason) const;
  std::shared_ptr<Executable> executable_for(std::span<const Value> inputs,
                                             std::span<const std::string> intermediates,
                                             bool may_be_plain = true);
  Receipt run_checked(std::span<const Value> inputs, std::span<OutputRequest> outputs,
                      RunContext& context, std::span<const std::string> intermediates);
  void run_profiled(RunContext& context, FunctionRef<void()> execute);

  /// Null without a limit.
  const std::shared_ptr<MemoryBudget> budget_;
  std::shared_ptr<Executable> plain_;
  /// Kept until it has been checked. The mutex guards it, and until then `plain_` too.
  std::shared_ptr<const Cache> cache_;
  std::atomic<bool> awaits_check_ = false;
  std::mutex cache_mutex_;
  std::unordered_map<std::string_view, size_t> input_indices_;
  std::unordered_map<std::string_view, size_t> output_indices_;
  /// Whether any input can call for a Variant.
  bool inputs_vary_ = false;
  /// The recorder's number for this Session.
  size_t number_ = 0;
  /// Kept only with a profiler.
  std::atomic<bool> has_run_ = false;
  std::mutex variants_mutex_;
  std::vector<Variant> variants_;
};

}  // namespace tiercel
