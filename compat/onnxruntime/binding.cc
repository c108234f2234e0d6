// IoBinding. It notes what is bound and checks it in the next run, where programs expect the error.
#include "exchange.h"
#include "functions.h"

struct OrtIoBinding {
  tiercel::ort::Runner runner;
  // A run takes a const handle, and yet leaves its results here.
  mutable tiercel::ort::Ports ports = {};
  /// Absent if the ports have changed since the last run.
  mutable std::optional<tiercel::Binding> checked = {};
};

namespace tiercel::ort {
namespace {

/// A name that is bound again keeps its place.
void set(OrtIoBinding& binding, std::vector<Port>& ports, const char* name, OrtValue value) {
  const auto found = std::ranges::find(ports, std::string_view(given_text(name)), &Port::name);
  binding.checked.reset();
  if (found != ports.end()) {
    found->held = std::move(value);
  } else {
    ports.push_back({name, std::move(value)});
  }
}

}  // namespace

void CreateIoBinding(OrtSession* session, OrtIoBinding** out) {
  hand_out(out, given(session).runner);
}

void ReleaseIoBinding(OrtIoBinding* binding) noexcept { delete binding; }

void BindInput(OrtIoBinding* binding, const char* name, const OrtValue* value) {
  if (given(binding).runner.find_input(given_text(name)) == nullptr) {
    fail(OrtErrorCode::kFail, "Failed to find input name in the mapping: {}", name);
  }
  set(*binding, binding->ports.inputs, name, given(value));
}

void BindOutput(OrtIoBinding* binding, const char* name, const OrtValue* value) {
  std::vector<Port>& outputs = given(binding).ports.outputs;
  set(*binding, outputs, name, given(value));
}

/// The first run gives it a tensor, which later ones overwrite, until it is bound again.
void BindOutputToDevice(OrtIoBinding* binding, const char* name, const OrtMemoryInfo* memory) {
  const OrtValue nothing{.memory = given(memory)};
  BindOutput(binding, name, &nothing);
}

void ClearBoundInputs(OrtIoBinding* binding) noexcept {
  binding->checked.reset();
  binding->ports.inputs.clear();
}

void ClearBoundOutputs(OrtIoBinding* binding) noexcept {
  binding->checked.reset();
  binding->ports.outputs.clear();
}

void SynchronizeBoundInputs(OrtIoBinding* binding) {
  Binding(given(binding).runner.session()).synchronize_inputs();
}

void SynchronizeBoundOutputs(OrtIoBinding* binding) { SynchronizeBoundInputs(binding); }

void RunWithBinding(OrtSession* session, const OrtRunOptions* options,
                    const OrtIoBinding* binding) {
  if (!given(binding).checked) {
    binding->checked = bind(binding->runner, binding->ports);
  }
  if (execute(given(session).runner, *binding->checked, binding->ports,
              options != nullptr ? options->terminate.get() : nullptr)) {
    binding->checked.reset();
  }
}

/// The names come joined, with no null character between or after them.
void GetBoundOutputNames(const OrtIoBinding* binding, OrtAllocator* allocator, char** buffer,
                         size_t** lengths, size_t* count) {
  const std::vector<Port>& outputs = given(binding).ports.outputs;
  Allocated<size_t> sizes = allocate<size_t>(allocator, outputs.size());
  std::string names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    sizes[i] = outputs[i].name.size();
    names += outputs[i].name;
  }
  given(count) = outputs.size();
  given(lengths) = nullptr;
  given(buffer) = nullptr;
  if (!outputs.empty()) {
    hand_out_text(names, allocator, buffer);
    *lengths = sizes.release();
  }
}

void GetBoundOutputValues(const OrtIoBinding* binding, OrtAllocator* allocator, OrtValue*** out,
                          size_t* count) {
  std::vector<std::unique_ptr<OrtValue>> handles;
  for (const Port& output : given(binding).ports.outputs) {
    handles.push_back(std::make_unique<OrtValue>(output.held));
  }
  given(count) = handles.size();
  hand_out_array(handles, allocator, out);
}

}  // namespace tiercel::ort
