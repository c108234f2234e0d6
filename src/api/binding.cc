#include "tiercel/binding.h"

#include "api/binding_state.h"
#include "api/signature.h"
#include "tensor/gpu_library.h"

namespace tiercel {
namespace {

using Kind = OutputRequest::Kind;

/// The shape in which an input takes `count` plain elements.
Shape shape_for(const ValueInfo& input, int64_t count) {
  const bool is_optional = input.type.kind == ValueKind::kOptional;
  const std::optional<std::vector<Dimension>>& declared =
      is_optional ? input.type.element->shape : input.type.shape;
  Shape shape;
  std::vector<size_t> free_axes;
  for (const Dimension& dimension : declared.value_or(std::vector<Dimension>(1))) {
    if (dimension.size < 0) {
      free_axes.push_back(shape.size());
    }
    shape.push_back(dimension.size < 0 ? 1 : dimension.size);
  }
  require(free_axes.size() <= 2, "the shape of input '{}', {}, does not follow from {} elements",
          input.name, to_string(input.type), count);
  if (!free_axes.empty() && element_count(shape) > 0) {
    shape[free_axes.back()] = count / element_count(shape);
  }
  require(element_count(shape) == count,
          "input '{}' has the wrong size: expected the elements of {}, found {}", input.name,
          to_string(input.type), count);
  return shape;
}

/// Whether the inputs that are bound may call for another program, with other shapes.
bool may_need_variant(const Model& model) {
  return !model.overridable_inputs().empty() ||
         std::any_of(model.inputs().begin(), model.inputs().end(), [](const ValueInfo& input) {
           return input.type.shape && input.type.shape->empty();
         });
}

}  // namespace

Binding::Binding(const Session& session) : state_(std::make_shared<State>(session)) {}

Binding::State& Binding::idle_state() const {
  require(state_ != nullptr, "the binding was moved from");
  require(!state_->running, "the binding is in use by a run");
  return *state_;
}

Binding::State& Binding::idle_state() {
  State& state = std::as_const(*this).idle_state();
  state.receipt = Receipt::kNone;
  return state;
}

const Session& Binding::session() const { return idle_state().session; }

void Binding::bind_input(std::string_view name, const Value& value) {
  State& state = idle_state();
  const Measurement binding = state.measure();
  const size_t index = state.session.state_->input_index(name);
  state.session.state_->check_input(index, value);
  state.set_input(index, value);
  binding.finish();
}

void Binding::bind_flat_input(std::string_view name, const Tensor& elements) {
  const Session::State& owner = *session().state_;
  const ValueInfo& input = owner.input(owner.input_index(name));
  bind_input(name, elements.reshaped(shape_for(input, static_cast<int64_t>(elements.size()))));
}

void Binding::bind_input_source(std::string_view name, std::function<Value()> source) {
  State& state = idle_state();
  const size_t index = state.session.state_->input_index(name);
  require(source != nullptr, "input '{}': expected a source, found an empty function", name);
  state.set_input(index, {}, std::move(source));
}

void Binding::bind_output(std::string_view name, const Tensor& tensor) {
  State& state = idle_state();
  const Measurement binding = state.measure();
  const size_t index = state.output_index(name);
  state.session.state_->check_device("output", name, tensor.device());
  const Type& computed = state.computed_type(index);
  const Sizes shape = Sizes::from(tensor.shape());
  require(computed.is_tensor() && computed.dtype == tensor.dtype(),
          "output '{}' is bound to the wrong type: expected {}, found {}{}", name, computed,
          tensor.dtype(), shape);
  // Only the plain program's shape is known yet.
  if (computed.shape && !TensorAccess::is_resizable(tensor) &&
      !may_need_variant(state.session.model())) {
    require(std::equal(computed.shape->begin(), computed.shape->end(), shape.begin(), shape.end(),
                       may_equal),
            "output '{}' is bound to the wrong shape: expected {}, found {}", name, *computed.shape,
            shape);
  }
  require(!tensor.is_read_only(), "output '{}' needs a writable tensor, found a read-only one",
          name);
  for (const size_t other : state.bound) {
    const OutputRequest& request = state.outputs[other];
    require(other == index || request.kind != Kind::kBound ||
                !(tensor.is(request.value.tensor()) || overlaps(tensor, request.value)),
            "outputs '{}' and '{}' cannot share memory", name, state.session.outputs()[other].name);
  }
  state.set_output(index, {Kind::kBound, tensor});
  binding.finish();
}

void Binding::bind_output(std::string_view name, Device device,
                          std::shared_ptr<Allocator> allocator) {
  State& state = idle_state();
  const Measurement binding = state.measure();
  const size_t index = state.output_index(name);
  state.session.state_->check_device("output", name, device);
  const Type& computed = state.computed_type(index);
  require(device == Device{} || (computed.is_tensor() && computed.dtype != DType::kString),
          "output '{}' cannot go to a GPU: expected a tensor of numbers, found {}", name, computed);
  state.set_output(index, {Kind::kFresh, {}, std::move(allocator), device});
  binding.finish();
}

void Binding::bind_output_sink(std::string_view name, std::function<void(const Value&)> sink) {
  State& state = idle_state();
  state.set_output(state.output_index(name), {Kind::kFresh}, std::move(sink));
}

void Binding::link(std::string_view output, std::string_view input) {
  State& state = idle_state();
  const Session::State& owner = *state.session.state_;
  const size_t from = state.output_index(output);
  const size_t to = owner.input_index(input);
  if (const StateLink* old = state.links[from] ? state.links[from].get() : state.feeders[to]) {
    require(old->output() == from && old->input() == to,
            "output '{}' cannot feed input '{}': output '{}' is linked to input '{}' already",
            output, input, state.session.outputs()[old->output()].name,
            owner.input(old->input()).name);
    return;
  }
  state.links[from] = std::make_unique<StateLink>(
      StateLink::End{from, &state.session.outputs()[from]}, StateLink::End{to, &owner.input(to)},
      state.computed_type(from), !may_need_variant(owner.model), owner.options.device);
  state.feeders[to] = state.links[from].get();
  state.outputs[from] = state.links[from]->request();
  state.sinks[from] = nullptr;
  std::erase(state.bound, from);
}

const Value& Binding::output(std::string_view name) const {
  State& state = idle_state();
  const size_t index = state.output_index(name);
  OutputRequest& request = state.outputs[index];
  if (const StateLink* link = state.links[index].get()) {
    if (request.value.kind() == ValueKind::kNone || !link->is_carrying()) {
      request.value = link->read(state.inputs[link->input()]);
    }
    return request.value;
  }
  require(request.kind == Kind::kBound || request.computed,
          "output '{}' is not bound to a tensor, and no run has computed it", name);
  return request.value;
}

std::vector<std::string> Binding::bound_output_names() const {
  std::vector<std::string> names;
  for (const size_t index : idle_state().bound) {
    names.push_back(state_->session.outputs()[index].name);
  }
  return names;
}

std::vector<Value> Binding::bound_outputs() const {
  std::vector<Value> values;
  for (const size_t index : idle_state().bound) {
    values.push_back(state_->outputs[index].value);
  }
  return values;
}

void Binding::compute_unbound_outputs(bool enabled) {
  State& state = idle_state();
  if (std::exchange(state.computes_unbound, enabled) != enabled) {
    state.reset_unbound_outputs();
  }
}

void Binding::clear_inputs() {
  State& state = idle_state();
  for (size_t index = 0; index < state.inputs.size(); ++index) {
    state.set_input(index, {});
  }
}

void Binding::clear_outputs() {
  State& state = idle_state();
  for (size_t index = 0; index < state.links.size(); ++index) {
    state.unlink(index);
  }
  state.bound.clear();
  state.reset_unbound_outputs();
}

void Binding::synchronize_inputs() const {
  if (const Device device = session().options().device; device != Device{}) {
    gpu_of(device).synchronize();
  }
}

void Binding::synchronize_outputs() const { synchronize_inputs(); }

void Session::run(Binding& binding, const RunOptions& options) const {
  require(binding.session().state_ == state_,
          "expected a binding made for this session, found one of another");
  const auto claim = binding.state_->claim();
  binding.state_->run(options);
}

std::future<void> Session::run_async(Binding& binding, RunOptions options) const {
  require(binding.session().state_ == state_,
          "expected a binding made for this session, found one of another");
  return std::async(std::launch::async, [state = binding.state_, claim = binding.state_->claim(),
                                         options = std::move(options)]() mutable {
    // The future may keep this function, and the binding must be free once it is ready.
    const std::shared_ptr<Binding::State> kept = std::move(state);
    const auto held = std::move(claim);
    kept->run(options);
  });
}

}  // namespace tiercel
