#include "support/compiled.h"

#include "api/model_state.h"
#include "compile/compile.h"
#include "cpu/cpu_backend.h"
#include "ir/text.h"
#include "support/model_text.h"

namespace tiercel::testing {

Graph import_text(std::string_view text) {
  const Model model(onnx_from_text(text));
  return ModelAccess::state(model).import(model.inputs());
}

Target reference() { return {std::string(kPortable), OptimizationLevel::kNone}; }

Compiled::Compiled(std::string_view text, const Target& target)
    : model_(onnx_from_text(text)),
      host_(make_cpu_backend(choose_instruction_set(target.instruction_set))) {
  Graph graph = ModelAccess::state(model_).import(model_.inputs());
  if (target.prepare != nullptr) {
    target.prepare(graph);
  }
  std::vector<std::string> names;
  for (const ValueInfo& output : model_.outputs()) {
    names.push_back(output.name);
  }
  executable_ = std::make_unique<Executable>(
      compile(graph, {target.optimization, host_.get(), target.device}), names);
  text_ = to_text(graph);
}

std::vector<std::string> Compiled::kernels() const {
  std::vector<std::string> names;
  for (const Step& step : program().steps) {
    if (step.kernel) {
      names.emplace_back(step.kernel->name());
    }
  }
  return names;
}

Results Compiled::run(const std::vector<NamedValue>& inputs, ThreadPool& pool) {
  std::vector<Value> values;
  values.reserve(inputs.size());
  for (const auto& [name, value] : inputs) {
    values.push_back(value);
  }
  std::vector<OutputRequest> requests(model_.outputs().size());
  RunContext context{pool};
  executable_->run(values, requests, context);
  std::vector<NamedValue> results;
  results.reserve(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    results.emplace_back(model_.outputs()[i].name, requests[i].value);
  }
  return Results(results);
}

}  // namespace tiercel::testing
