// What lies behind a Binding, and how a run goes through it.
#pragma once

#include <atomic>

#include "api/link.h"
#include "api/session_state.h"
#include "api/signature.h"
#include "tiercel/binding.h"

namespace tiercel {

struct __attribute__((visibility("hidden"))) Binding::State {
  explicit State(const Session& session)
      : session(session),
        inputs(session.state_->input_count()),
        sources(inputs.size()),
        outputs(session.outputs().size()),
        sinks(outputs.size()),
        links(outputs.size()),
        feeders(inputs.size()) {}

  /// The binding counts as running while the result is held.
  auto claim() {
    require(!running.exchange(true), "the binding is in use by a run");
    const auto release = [](std::atomic<bool>* flag) {
      flag->store(false, std::memory_order_release);
    };
    return std::unique_ptr<std::atomic<bool>, decltype(release)>(&running, release);
  }

  Measurement measure() const { return {session.state_->recorder, kBindPhase}; }

  size_t output_index(std::string_view name) const { return session.state_->output_index(name); }

  const Type& computed_type(size_t output) const {
    const Program& program = session.state_->plain()->program();
    return program.values[program.outputs[output]].type;
  }

  void set_input(size_t index, Value value, std::function<Value()> source = {});

  /// The caller gives the output another request.
  void unlink(size_t output);

  void set_output(size_t index, OutputRequest request, std::function<void(const Value&)> sink = {});

  bool is_bound(size_t index) const { return std::count(bound.begin(), bound.end(), index) > 0; }

  void reset_unbound_outputs();

  void run(const RunOptions& options) {
    if (!session.state_->run_again(receipt, options)) {
      run_in_full(options);
    }
  }

  void run_in_full(const RunOptions& options);

  const Session session;
  std::vector<Value> inputs;
  std::vector<std::function<Value()>> sources;
  std::vector<OutputRequest> outputs;
  std::vector<std::function<void(const Value&)>> sinks;
  /// By output and by input. Null where there is none.
  std::vector<std::unique_ptr<StateLink>> links;
  std::vector<StateLink*> feeders;
  /// The outputs that are bound, in the order of their first binding.
  std::vector<size_t> bound;
  bool computes_unbound = true;
  /// Of the last run, unless anything has been bound since.
  Receipt receipt = Receipt::kNone;
  std::atomic<bool> running = false;
};

}  // namespace tiercel
