// How a Session comes by its programs: from a compiled folder's cache, or from the model.
#include "api/model_state.h"
#include "api/session_state.h"
#include "api/signature.h"
#include "compile/compile.h"
#include "folder/cache.h"
#include "folder/graph_check.h"
#include "ir/text.h"
#include "onnx/import.h"

namespace tiercel {
namespace {

std::string describe_steps(const Program& program) {
  std::string text = "steps:";
  for (const Step& step : program.steps) {
    text += fmt::format("\n  {} [{}] -> {}, for {}", step.definition->name,
                        step.kernel ? step.kernel->name() : "view",
                        program.values[step.outputs[0]].type, step.origin.text);
  }
  return text;
}

}  // namespace

std::shared_ptr<Executable> Session::State::make_executable(
    const Graph& graph, Program program, std::span<const std::string> intermediates,
    SizeAssumptions assumptions) const {
  log(LogLevel::kVerbose, [&] { return "graph:\n" + to_text(graph) + describe_steps(program); });
  std::vector<std::string> names;
  for (const ValueInfo& output : model.outputs()) {
    names.push_back(output.name);
  }
  names.insert(names.end(), intermediates.begin(), intermediates.end());
  return std::make_shared<Executable>(std::move(program), std::move(names), std::move(assumptions));
}

std::shared_ptr<Executable> Session::State::compile_plain() const {
  if (options.optimization < OptimizationLevel::kAll) {
    return compile_with({});
  }
  return assuming_if_possible(
      [&](SizeAssumptions* assumptions) { return compile_with({}, assumptions); });
}

std::shared_ptr<Executable> Session::State::compile_with(const Variant& variant,
                                                         SizeAssumptions* assumptions) const {
  const auto& source = ModelAccess::state(model);
  std::vector<ValueInfo> inputs = model.inputs();
  for (const size_t index : variant.overridden) {
    inputs.push_back(model.overridable_inputs()[index]);
  }
  for (const size_t index : variant.unranked) {
    inputs[index].type.shape.reset();
  }
  const auto make = [&] {
    const Measurement compiling(recorder, kCompilePhase);
    TensorReader tensors = source.tensor_reader();
    Graph graph = import_model(source.proto, inputs, tensors, options.custom_operators,
                               variant.intermediates);
    if (assumptions != nullptr) {
      assume_usual_sizes(graph, *assumptions);
    }
    const auto release_pages = [&] {
      tensors.release_pages();
      if (source.file) {
        source.file->release_pages();
      }
    };
    Program program = compile(graph, {options.optimization, backend.get(), gpu.get(),
                                      options.allow_cpu_fallback, release_pages});
    release_pages();
    compiling.finish();
    log(LogLevel::kInfo, [&] {
      return fmt::format("compiled {} to {} steps, for {} on {} threads", source.label,
                         program.steps.size(), options.instruction_set, options.threads);
    });
    return make_executable(graph, std::move(program), variant.intermediates,
                           assumptions != nullptr ? *assumptions : SizeAssumptions{});
  };
  try {
    return as_engine(budget_, make);
  } catch (const Error& error) {
    source.blame(error);
  }
}

void Session::State::warn_of_cache(std::string_view reason) const {
  log(LogLevel::kWarning, [&] {
    return fmt::format("{} is compiled anew, which is slower, because its cache is of no use: {}",
                       ModelAccess::state(model).label, reason);
  });
}

std::shared_ptr<Executable> Session::State::open_cache() {
  const auto& source = ModelAccess::state(model);
  if (!source.manifest || gpu || options.optimization < OptimizationLevel::kAll) {
    return nullptr;
  }
  const auto open = [&] {
    const Measurement compiling(recorder, kCompilePhase);
    TensorReader::Files mapped = source.data_files;
    mapped.emplace(kModelFile, source.file);
    auto cache = std::make_shared<const Cache>(
        source.data_folder, mapped,
        source.cache_purpose(model.inputs(), options.instruction_set, options.custom_operators));
    const auto weights = std::make_shared<WeightStore>();
    const LoweredModel lowered = cache->load(options.custom_operators, *weights);
    require(lowered.graph->outputs().size() == model.outputs().size(), "it has other outputs");
    check_cached_inputs(lowered, model.inputs());
    Program program = emit(*lowered.graph, {options.optimization, backend.get()}, weights);
    compiling.finish();
    log(LogLevel::kInfo, [&] {
      return fmt::format("opened {} from its cache: {} steps, and {} bytes of weights made anew",
                         source.label, program.steps.size(), weights->made_bytes());
    });
    auto executable = make_executable(*lowered.graph, std::move(program), {}, lowered.assumptions);
    cache_ = std::move(cache);
    awaits_check_ = true;
    return executable;
  };
  try {
    return as_engine(budget_, open);
  } catch (const Error& error) {
    warn_of_cache(error.what());
    return nullptr;
  }
}

void Session::State::check_cache() {
  const std::lock_guard lock(cache_mutex_);
  if (!cache_) {
    return;
  }
  try {
    cache_->check_contents(*pool);
  } catch (const Error& error) {
    warn_of_cache(error.what());
    plain_ = compile_plain();
  }
  cache_ = nullptr;
  awaits_check_.store(false, std::memory_order_release);
}

// Shapes come from the part of a cache that opening has checked, so this need not wait for the
// rest.
std::vector<ValueInfo> Session::State::computed_outputs() {
  const std::lock_guard lock(cache_mutex_);
  const Program& program = plain_->program();
  std::vector<ValueInfo> outputs = model.outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].type = with_computed_shape(outputs[i].type, program.values[program.outputs[i]].type);
  }
  return outputs;
}

}  // namespace tiercel
