#include "api/binding_state.h"

namespace tiercel {
namespace {

using Kind = OutputRequest::Kind;

/// A tensor that began empty may have another shape than when it was bound and checked.
bool may_have_changed(const Value& input) {
  return input.kind() != ValueKind::kTensor || TensorAccess::is_resizable(input.tensor());
}

}  // namespace

void Binding::State::set_input(size_t index, Value value, std::function<Value()> source) {
  inputs[index] = std::move(value);
  sources[index] = std::move(source);
  if (StateLink* link = feeders[index]) {
    link->restart();
    outputs[link->output()] = link->request();
  }
}

void Binding::State::unlink(size_t output) {
  if (const StateLink* link = links[output].get()) {
    Value& input = inputs[link->input()];
    input = link->is_carrying() ? link->read(input) : input;
    feeders[link->input()] = nullptr;
    outputs[output] = {};
    links[output] = nullptr;
  }
}

void Binding::State::set_output(size_t index, OutputRequest request,
                                std::function<void(const Value&)> sink) {
  unlink(index);
  if (!is_bound(index)) {
    bound.push_back(index);
  }
  outputs[index] = std::move(request);
  sinks[index] = std::move(sink);
}

void Binding::State::reset_unbound_outputs() {
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!is_bound(index) && !links[index]) {
      outputs[index] = {computes_unbound ? Kind::kFresh : Kind::kUnwanted};
      sinks[index] = nullptr;
    }
  }
}

void Binding::State::run_in_full(const RunOptions& options) {
  receipt = Receipt::kNone;
  bool has_sources = false;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (sources[index]) {
      has_sources = true;
      const Measurement binding = measure();
      inputs[index] = sources[index]();
      binding.finish();
    }
    if (feeders[index] != nullptr && feeders[index]->is_carrying()) {
      feeders[index]->check(inputs[index]);
    } else if (inputs[index].kind() != ValueKind::kNone &&
               (sources[index] || may_have_changed(inputs[index]))) {
      session.state_->check_input(index, inputs[index]);
    }
  }
  const Receipt given = session.state_->run(inputs, outputs, options);
  receipt = has_sources ? Receipt::kNone : given;
  for (const size_t index : bound) {
    if (sinks[index]) {
      const Measurement binding = measure();
      sinks[index](outputs[index].value);
      binding.finish();
    }
  }
  for (const std::unique_ptr<StateLink>& link : links) {
    if (link) {
      link->carry(outputs[link->output()], inputs[link->input()]);
      sources[link->input()] = nullptr;
    }
  }
}

}  // namespace tiercel
