#include "exchange.h"

#include <optional>
#include <unordered_set>

#include "tiercel/error.h"

namespace tiercel::ort {
namespace {

TypeInfo contained(const TypeInfo& type) {
  return type.kind == ValueKind::kOptional && type.element ? *type.element : type;
}

/// How ONNX Runtime begins its message, if the value is not of the declared type and shape.
std::optional<std::string> misfit(std::string_view role, const ValueInfo& declared,
                                  const Value& value) {
  const TypeInfo type = contained(declared.type);
  if (value.kind() != ValueKind::kTensor || type.kind != ValueKind::kTensor ||
      value.tensor().dtype() != type.dtype) {
    return fmt::format("Unexpected {} data type", role);
  }
  const Shape& shape = value.tensor().shape();
  const auto fits = [](const Dimension& axis, int64_t size) {
    return axis.size < 0 || axis.size == size;
  };
  if (type.shape && type.shape->size() != shape.size()) {
    return fmt::format("Invalid rank for {}: {}", role, declared.name);
  }
  if (type.shape && !std::ranges::equal(*type.shape, shape, fits)) {
    return fmt::format("Got invalid dimensions for {}: {}", role, declared.name);
  }
  return std::nullopt;
}

bool is_optional(const ValueInfo* declared) {
  return declared != nullptr && declared->type.kind == ValueKind::kOptional;
}

/// The engine writes no optional in place, and one may hold the very tensor of an input.
void take_optional(const Value& result, Value& held) {
  if (result.kind() != ValueKind::kTensor) {
    held = result;
  } else if (held.kind() == ValueKind::kTensor &&
             held.tensor().dtype() == result.tensor().dtype() &&
             held.tensor().shape() == result.tensor().shape()) {
    held.tensor().copy_from(result.tensor());
  } else {
    held = result.tensor().to(Device{});
  }
}

void bind_input(const Runner& runner, Binding& binding, const Port& input) {
  try {
    binding.bind_input(input.name, input.held.value);
  } catch (const Error& error) {
    const ValueInfo* declared = runner.find_input(input.name);
    const std::string opening =
        declared != nullptr
            ? misfit("input", *declared, input.held.value).value_or("Invalid input: " + input.name)
            : "Invalid input name: " + input.name;
    fail(OrtErrorCode::kInvalidArgument, "{}. {}", opening, error.what());
  }
}

void bind_output(Binding& binding, const Port& output) {
  const ValueInfo* declared = output.declared;
  const Value& value = output.held.value;
  try {
    if (is_optional(declared)) {
      binding.bind_output(output.name, Device{});
    } else if (value.kind() == ValueKind::kTensor) {
      binding.bind_output(output.name, value.tensor());
    } else {
      binding.bind_output(output.name, output.held.memory.device());
    }
  } catch (const Error& error) {
    require(declared != nullptr, "Invalid output name: {}. {}", output.name, error.what());
    if (value.kind() != ValueKind::kTensor) {
      throw;
    }
    if (const std::optional<std::string> opening = misfit("output", *declared, value)) {
      fail(OrtErrorCode::kInvalidArgument, "{}. {}", *opening, error.what());
    }
    fail(OrtErrorCode::kRuntimeException, "OrtValue shape verification failed. {}", error.what());
  }
}

[[noreturn]] void terminated() {
  fail(OrtErrorCode::kFail, "Exiting due to terminate flag being set to true.");
}

/// The values have passed their checks, so what is wrong shows only in the run.
[[noreturn]] void report(const Error& error, const Session& session, const Ports& ports) {
  if (error.code() == ErrorCode::kCancelled) {
    terminated();
  }
  if (error.code() != ErrorCode::kInvalidArgument) {
    throw error;
  }
  std::unordered_set<std::string_view> supplied;
  for (const Port& input : ports.inputs) {
    supplied.insert(input.name);
  }
  for (const ValueInfo& input : session.inputs()) {
    if (!is_optional(&input) && !supplied.contains(input.name)) {
      fail(OrtErrorCode::kRuntimeException, "Missing Input: {}. {}", input.name, error.what());
    }
  }
  const bool blames_output = std::string_view(error.what()).starts_with("output '");
  fail(OrtErrorCode::kRuntimeException, "{}{}",
       blames_output ? "OrtValue shape verification failed. " : "", error.what());
}

}  // namespace

Binding bind(const Runner& runner, Ports& ports) {
  Binding binding(runner.session());
  binding.compute_unbound_outputs(false);
  for (const Port& input : ports.inputs) {
    bind_input(runner, binding, input);
  }
  require(!ports.outputs.empty(), "At least one output should be requested.");
  for (Port& output : ports.outputs) {
    output.declared = runner.find_output(output.name);
    bind_output(binding, output);
  }
  return binding;
}

bool execute(const Runner& runner, Binding& binding, Ports& ports,
             const std::atomic<bool>* terminate) {
  RunOptions options{.stream = runner.stream()};
  if (terminate != nullptr) {
    if (*terminate) {
      terminated();
    }
    options.cancelled = [terminate] { return terminate->load(std::memory_order_relaxed); };
  }
  try {
    runner.session().run(binding, options);
  } catch (const Error& error) {
    report(error, runner.session(), ports);
  }
  bool has_new_tensor = false;
  for (auto& [name, held, declared] : ports.outputs) {
    if (is_optional(declared)) {
      take_optional(binding.output(name), held.value);
      held.memory = held.memory.device() == Device{} ? held.memory : OrtMemoryInfo();
    } else if (held.value.kind() != ValueKind::kTensor) {
      held.value = binding.output(name);
      has_new_tensor = has_new_tensor || held.value.kind() == ValueKind::kTensor;
    }
    if (held.value.kind() != ValueKind::kTensor && !held.declared) {
      held.declared = std::make_shared<TypeInfo>(contained(declared->type));
    }
  }
  return has_new_tensor;
}

}  // namespace tiercel::ort
