// Runs whose values come in arrays, at once or on another thread.
#include "exchange.h"
#include "functions.h"

namespace tiercel::ort {
namespace {

/// An output's handle may be null, which asks for a new one.
Ports ports_of(std::span<const char* const> input_names, const OrtValue* const* inputs,
               std::span<const char* const> output_names, OrtValue* const* outputs) {
  Ports ports;
  ports.inputs.reserve(input_names.size());
  ports.outputs.reserve(output_names.size());
  for (size_t i = 0; i < input_names.size(); ++i) {
    const OrtValue* value = given(inputs, input_names.size())[i];
    const char* name = given_text(input_names[i]);
    require(value != nullptr, "NULL input supplied for input {}", name);
    ports.inputs.push_back({name, *value});
  }
  for (size_t i = 0; i < output_names.size(); ++i) {
    const OrtValue* value = given(outputs, output_names.size())[i];
    ports.outputs.push_back({given_text(output_names[i]), value != nullptr ? *value : OrtValue()});
  }
  return ports;
}

/// If it fails, `outputs` has no new handle.
void run(const Runner& runner, Ports& ports, const std::atomic<bool>* terminate,
         OrtValue** outputs) {
  Binding binding = bind(runner, ports);
  execute(runner, binding, ports, terminate);
  std::vector<std::unique_ptr<OrtValue>> made(ports.outputs.size());
  for (size_t i = 0; i < made.size(); ++i) {
    made[i] = outputs[i] == nullptr ? std::make_unique<OrtValue>() : nullptr;
  }
  for (size_t i = 0; i < made.size(); ++i) {
    outputs[i] = made[i] ? made[i].release() : outputs[i];
    *outputs[i] = std::move(ports.outputs[i].held);
  }
}

}  // namespace

void Run(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
         const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
         size_t output_count, OrtValue** outputs) {
  Ports ports =
      ports_of(given(input_names, input_count), inputs, given(output_names, output_count), outputs);
  run(given(session).runner, ports, options != nullptr ? options->terminate.get() : nullptr,
      outputs);
}

void RunAsync(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
              const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
              size_t output_count, OrtValue** outputs, RunAsyncCallbackFn callback,
              void* user_data) {
  given(callback);
  Ports ports =
      ports_of(given(input_names, input_count), inputs, given(output_names, output_count), outputs);
  auto job = [runner = given(session).runner, ports = std::move(ports),
              terminate = options != nullptr ? options->terminate : nullptr, outputs, output_count,
              callback, user_data]() mutable {
    OrtStatus* status = nullptr;
    try {
      run(runner, ports, terminate.get(), outputs);
    } catch (...) {
      status = current_status("RunAsync");
    }
    // Once it is called back, the program may destroy the allocator of an input.
    ports = {};
    callback(user_data, outputs, status == nullptr ? output_count : 0, status);
  };
  session->queue.submit(std::move(job));
}

}  // namespace tiercel::ort
