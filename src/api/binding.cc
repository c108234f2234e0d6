#include "api/session_state.h"
#include "api/signature.h"

namespace tiercel {

struct Binding::State {
  std::shared_ptr<Session::State> session;
  std::vector<Value> inputs;
  std::vector<OutputRequest> outputs;
};

Binding::Binding(const Session& session)
    : state_(std::make_unique<State>(
          State{session.state_, std::vector<Value>(session.state_->input_count()),
                std::vector<OutputRequest>(session.outputs().size())})) {}

Binding::Binding(Binding&&) noexcept = default;
Binding& Binding::operator=(Binding&&) noexcept = default;
Binding::~Binding() = default;

void Binding::bind_input(std::string_view name, const Value& value) {
  state_->inputs[state_->session->accept_input(name, value)] = value;
}

void Binding::bind_output(std::string_view name, const Tensor& tensor) {
  const std::vector<ValueInfo>& declared = state_->session->model.outputs();
  const size_t index = find_name(declared, name, "output");
  const Program& program = state_->session->plain->program();
  const Type& computed = program.values[program.outputs[index]].type;
  const Sizes shape = Sizes::from(tensor.shape());
  require(computed.is_tensor() && computed.dtype == tensor.dtype(),
          "output '{}' is bound to the wrong type: expected {}, found {}{}", name, computed,
          tensor.dtype(), shape);
  require(!tensor.is_read_only(), "output '{}' needs a writable tensor, found a read-only one",
          name);
  for (size_t other = 0; other < declared.size(); ++other) {
    const OutputRequest& request = state_->outputs[other];
    require(other == index || request.kind != OutputRequest::Kind::kBound ||
                !overlaps(tensor, request.value),
            "outputs '{}' and '{}' cannot share memory", name, declared[other].name);
  }
  state_->outputs[index] = {OutputRequest::Kind::kBound, tensor};
}

const Value& Binding::output(std::string_view name) const {
  const OutputRequest& request =
      state_->outputs[find_name(state_->session->model.outputs(), name, "output")];
  require(request.kind == OutputRequest::Kind::kBound || request.computed,
          "output '{}' is not bound, and no run has computed it", name);
  return request.value;
}

void Session::run(Binding& binding) const {
  require(binding.state_ && binding.state_->session == state_,
          "expected a binding made for this session, found one of another");
  state_->run(binding.state_->inputs, binding.state_->outputs);
}

}  // namespace tiercel
