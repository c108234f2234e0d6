// What lies behind a Session handle.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "api/executable.h"
#include "ops/backend.h"
#include "tiercel/session.h"

namespace tiercel {

/// Inputs are numbered as the model's required inputs, followed by its overridable ones.
struct Session::State {
  State(Model source, const SessionOptions& requested);

  size_t input_count() const { return model.inputs().size() + model.overridable_inputs().size(); }
  /// Checks the name and the value, and returns the input's number.
  size_t accept_input(std::string_view name, const Value& value) const;
  /// `inputs` holds nothing for each input that the caller left out.
  void run(std::span<const Value> inputs, std::span<OutputRequest> outputs);

  const Model model;
  SessionOptions options;
  const std::unique_ptr<Backend> backend;
  ThreadPool pool;
  /// For runs that override nothing.
  std::unique_ptr<Executable> plain;

 private:
  void log(LogLevel level, FunctionRef<std::string()> text) const;
  std::unique_ptr<Executable> compile_with(std::span<const size_t> overridden) const;
  Executable& executable_for(std::span<const Value> inputs);

  struct Variant {
    std::vector<size_t> overridden;
    std::unique_ptr<Executable> executable;
  };
  std::mutex variants_mutex_;
  std::vector<Variant> variants_;
};

}  // namespace tiercel
