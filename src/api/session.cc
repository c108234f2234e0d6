#include <malloc.h>

#include <cstdio>

#include "api/model_state.h"
#include "api/session_state.h"
#include "api/signature.h"
#include "base/processor.h"
#include "cpu/cpu_backend.h"
#include "onnx/support.h"
#include "tensor/gpu_library.h"

namespace tiercel {
namespace {

constexpr int kMaxThreads = 1024;

SessionOptions resolve(SessionOptions options, const Model& model) {
  const auto& source = ModelAccess::state(model);
  if (source.manifest && source.manifest->device != options.device.kind) {
    fail(ErrorCode::kInvalidArgument, "{} is compiled for '{}', but the Session is for '{}'",
         source.label, device_type_name(source.manifest->device), to_string(options.device));
  }
  memory_of(options.device);
  require(options.threads >= 0 && options.threads <= kMaxThreads,
          "expected a number of threads from 0 to {}, found {}", kMaxThreads, options.threads);
  require(options.memory_limit >= 0, "expected a memory limit of 0 or more bytes, found {}",
          options.memory_limit);
  check_custom_operators(options.custom_operators);
  options.threads = options.threads > 0 ? options.threads : available_cores();
  options.instruction_set = choose_instruction_set(options.instruction_set);
  return options;
}

std::shared_ptr<Backend> make_gpu_backend(const SessionOptions& options) {
  if (options.device.kind == DeviceKind::kCpu) {
    return nullptr;
  }
  return gpu_of(options.device).make_backend({options.allow_tf32, options.profiler.has_value()});
}

void list_steps(const Program& program, const Device& device, int depth,
                std::vector<StepInfo>& infos) {
  for (const Step& step : program.steps) {
    StepInfo& info = infos.emplace_back();
    info.op = step.definition->name;
    for (const auto& node : step.origin.nodes) {
      info.nodes.push_back(*node);
    }
    info.device = program.involves_device(step) ? device : Device{};
    info.kernel = step.kernel ? step.kernel->name() : "view";
    info.fallback = step.fallback;
    info.depth = depth;
    for (const auto& subprogram : step.subprograms) {
      list_steps(*subprogram, device, depth + 1, infos);
    }
  }
}

template <class Source>
Model load(const Source& source, const SessionOptions& options) {
  const Measurement loading(ProfilerAccess::recorder(options.profiler), kLoadPhase);
  Model model(source);
  loading.finish();
  return model;
}

/// A report may be passed on, so it does not have the whole path. Many files are "model.onnx".
std::string short_name(const std::filesystem::path& path) {
  return path.stem() == "model" || !path.has_filename()
             ? path.parent_path().filename() / path.filename()
             : path.filename();
}

}  // namespace

Session::State::State(Model source, const SessionOptions& requested, std::string name)
    : model(std::move(source)),
      options(resolve(requested, model)),
      recorder(ProfilerAccess::recorder(options.profiler)),
      backend(make_cpu_backend(options.instruction_set)),
      gpu(make_gpu_backend(options)),
      pool(requested.threads == 0 ? ThreadPool::shared(options.threads)
                                  : std::make_shared<ThreadPool>(options.threads)),
      budget_(options.memory_limit > 0 ? std::make_shared<MemoryBudget>(options.memory_limit)
                                       : nullptr) {
  for (const std::string& warning : version_warnings(model.metadata())) {
    log(LogLevel::kWarning, [&] { return warning; });
  }
  if (recorder != nullptr) {
    number_ = recorder->add_session(
        {std::move(name), to_string(options.device), options.instruction_set, options.threads},
        std::dynamic_pointer_cast<DeviceCounters>(gpu));
  }
  for (size_t index = 0; index < input_count(); ++index) {
    const ValueInfo& declared = input(index);
    input_indices_.emplace(declared.name, index);
    inputs_vary_ = inputs_vary_ || index >= model.inputs().size() ||
                   (declared.type.shape && declared.type.shape->empty());
  }
  for (size_t index = 0; index < model.outputs().size(); ++index) {
    output_indices_.emplace(model.outputs()[index].name, index);
  }
  plain_ = open_cache();
  if (!plain_) {
    plain_ = compile_plain();
  }
}

void Session::State::log(LogLevel level, FunctionRef<std::string()> text) const {
  if (level < options.log_level) {
    return;
  }
  if (options.log_sink) {
    options.log_sink({level, options.log_id, text()});
    return;
  }
  constexpr auto kNames = std::to_array<std::string_view>({"verbose", "info", "warning", "error"});
  const std::string line =
      fmt::format("tiercel{}{}: {}: {}\n", options.log_id.empty() ? "" : " ", options.log_id,
                  kNames.at(static_cast<size_t>(level)), text());
  std::fputs(line.c_str(), stderr);
}

std::shared_ptr<Executable> Session::State::executable_for(
    std::span<const Value> inputs, std::span<const std::string> intermediates, bool may_be_plain) {
  const std::span<const Value> overrides = inputs.subspan(model.inputs().size());
  const auto is_given = [](const Value& value) { return value.kind() != ValueKind::kNone; };
  const auto count = std::count_if(overrides.begin(), overrides.end(), is_given);
  std::vector<size_t> unranked;
  for (size_t index = 0, number = 0; index < inputs.size(); ++index) {
    const std::optional<std::vector<Dimension>>& declared = input(index).type.shape;
    const bool given = is_given(inputs[index]);
    if (given && declared && declared->empty() && !inputs[index].tensor().shape().empty()) {
      unranked.push_back(number);
    }
    number += given || index < model.inputs().size() ? 1 : 0;
  }
  if (may_be_plain && count == 0 && unranked.empty() && intermediates.empty()) {
    return plain();
  }
  const std::lock_guard lock(variants_mutex_);
  for (const Variant& variant : variants_) {
    if (std::ssize(variant.overridden) == count && variant.unranked == unranked &&
        std::ranges::equal(variant.intermediates, intermediates) &&
        std::all_of(variant.overridden.begin(), variant.overridden.end(),
                    [&](size_t index) { return is_given(overrides[index]); })) {
      return variant.executable;
    }
  }
  // Each program has its own weights, and a debugger may ask for one value after another.
  if (!intermediates.empty()) {
    std::erase_if(variants_, [](const Variant& old) { return !old.intermediates.empty(); });
  }
  Variant variant{.unranked = unranked,
                  .intermediates = {intermediates.begin(), intermediates.end()}};
  for (size_t index = 0; index < overrides.size(); ++index) {
    if (is_given(overrides[index])) {
      variant.overridden.push_back(index);
    }
  }
  variant.executable = compile_with(variant);
  return variants_.emplace_back(std::move(variant)).executable;
}

const ValueInfo& Session::State::input(size_t index) const {
  const size_t required = model.inputs().size();
  return index < required ? model.inputs()[index] : model.overridable_inputs()[index - required];
}

size_t Session::State::input_index(std::string_view name) const {
  const auto found = input_indices_.find(name);
  return found != input_indices_.end() ? found->second : find_name(model.inputs(), name, "input");
}

size_t Session::State::output_index(std::string_view name) const {
  const auto found = output_indices_.find(name);
  return found != output_indices_.end() ? found->second
                                        : find_name(model.outputs(), name, "output");
}

void Session::State::check_device(std::string_view role, std::string_view name,
                                  const Device& device) const {
  if (device != Device{} && device != options.device) {
    fail(ErrorCode::kInvalidArgument,
         "{} '{}' is on the wrong device: expected {}'cpu', found '{}'", role, name,
         gpu ? fmt::format("'{}' or ", to_string(options.device)) : "", to_string(device));
  }
}

void Session::State::check_input(size_t index, const Value& value) const {
  tiercel::check_input(input(index), value);
  if (value.kind() == ValueKind::kTensor) {
    check_device("input", input(index).name, value.tensor().device());
  }
}

Receipt Session::State::run(std::span<const Value> inputs, std::span<OutputRequest> outputs,
                            const RunOptions& run_options,
                            std::span<const std::string> intermediates) {
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    if (inputs[i].kind() == ValueKind::kNone &&
        model.inputs()[i].type.kind != ValueKind::kOptional) {
      fail(ErrorCode::kInvalidArgument, "input '{}' is missing: expected {}, found nothing",
           model.inputs()[i].name, to_string(model.inputs()[i].type));
    }
  }
  RunContext context{*pool, run_options.cancelled ? &run_options.cancelled : nullptr};
  require(gpu || run_options.stream == nullptr,
          "a stream needs a Session for a GPU, found one for the CPU");
  context.caller_stream = run_options.stream;
  try {
    return as_engine(budget_, [&] { return run_checked(inputs, outputs, context, intermediates); });
  } catch (const Error& error) {
    // So that a second try has all the memory that there is.
    if (error.code() == ErrorCode::kOutOfMemory) {
      trim();
    }
    throw;
  }
}

Receipt Session::State::run_checked(std::span<const Value> inputs, std::span<OutputRequest> outputs,
                                    RunContext& context,
                                    std::span<const std::string> intermediates) {
  const std::shared_ptr<Executable> chosen =
      inputs_vary_ || !intermediates.empty() ? executable_for(inputs, intermediates) : nullptr;
  Executable& executable = chosen ? *chosen : *plain();
  const auto execute = [&] {
    const size_t required = model.inputs().size();
    const std::optional<Receipt> receipt = executable.run(inputs, outputs, context, required);
    if (!receipt) {
      executable_for(inputs, intermediates, false)->run(inputs, outputs, context, required);
    }
    return receipt.value_or(Receipt::kNone);
  };
  if (recorder != nullptr) {
    run_profiled(context, [&] { execute(); });
    return Receipt::kNone;
  }
  const Receipt receipt = execute();
  return &executable == plain().get() ? receipt : Receipt::kNone;
}

void Session::State::run_profiled(RunContext& context, FunctionRef<void()> execute) {
  const bool is_first = !has_run_.exchange(true);
  std::optional<StepTimer> timer;
  if (recorder->is_enabled(CounterGroup::kCpu)) {
    context.observer = &timer.emplace(*recorder, number_, is_first);
  }
  const Measurement running(recorder, is_first ? kFirstRunPhase : kLaterRunsPhase);
  try {
    execute();
  } catch (...) {
    // The failed run drops its frame, so the next starts as cold.
    if (is_first) {
      has_run_ = false;
    }
    throw;
  }
  running.finish();
}

void Session::State::trim() {
  {
    const std::lock_guard lock(cache_mutex_);
    plain_->trim();
  }
  const std::lock_guard lock(variants_mutex_);
  for (const Variant& variant : variants_) {
    variant.executable->trim();
  }
  // The C library would keep blocks of up to 32 MiB for the next allocation.
  malloc_trim(0);
}

Session::Session(const Model& model, const SessionOptions& options)
    : state_(std::make_shared<State>(model, options, model.metadata().graph_name)) {}

Session::Session(const std::filesystem::path& path, const SessionOptions& options)
    : state_(std::make_shared<State>(load(path, options), options, short_name(path))) {}

Session::Session(std::span<const std::byte> bytes, const SessionOptions& options)
    : Session(load(bytes, options), options) {}

const Model& Session::model() const { return state_->model; }
const SessionOptions& Session::options() const { return state_->options; }

std::vector<ValueInfo> Session::computed_outputs() const { return state_->computed_outputs(); }

void Session::trim() const { state_->trim(); }

std::vector<StepInfo> Session::steps() const {
  std::vector<StepInfo> infos;
  list_steps(state_->plain()->program(), state_->options.device, 0, infos);
  return infos;
}

Results Session::run(const std::vector<NamedValue>& inputs, const std::vector<std::string>& outputs,
                     const RunOptions& options) const {
  std::vector<Value> values(state_->input_count());
  for (const auto& [name, value] : inputs) {
    const size_t index = state_->input_index(name);
    state_->check_input(index, value);
    Value& slot = values[index];
    require(slot.kind() == ValueKind::kNone, "input '{}' is given twice", name);
    slot = value;
  }
  const std::vector<ValueInfo>& declared = model().outputs();
  std::vector<size_t> order;
  std::vector<std::string> intermediates;
  for (size_t i = 0; i < (outputs.empty() ? declared.size() : outputs.size()); ++i) {
    if (outputs.empty()) {
      order.push_back(i);
    } else if (state_->has_output(outputs[i]) ||
               !ModelAccess::state(model()).has_value(outputs[i])) {
      order.push_back(state_->output_index(outputs[i]));
    } else {
      order.push_back(declared.size() + intermediates.size());
      intermediates.push_back(outputs[i]);
    }
  }
  std::vector<OutputRequest> requests(declared.size() + intermediates.size(),
                                      {OutputRequest::Kind::kUnwanted});
  for (const size_t index : order) {
    requests[index].kind = OutputRequest::Kind::kFresh;
  }
  state_->run(values, requests, options, intermediates);
  std::vector<NamedValue> results;
  results.reserve(order.size());
  for (size_t i = 0; i < order.size(); ++i) {
    results.emplace_back(outputs.empty() ? declared[i].name : outputs[i], requests[order[i]].value);
  }
  return Results(std::move(results));
}

std::future<Results> Session::run_async(std::vector<NamedValue> inputs,
                                        std::vector<std::string> outputs,
                                        RunOptions options) const {
  return std::async(
      std::launch::async,
      [session = *this, inputs = std::move(inputs), outputs = std::move(outputs),
       options = std::move(options)] { return session.run(inputs, outputs, options); });
}

const Value& Results::operator[](std::string_view name) const {
  std::vector<std::string_view> names;
  for (const auto& [own_name, value] : values_) {
    if (own_name == name) {
      return value;
    }
    names.push_back(own_name);
  }
  fail(ErrorCode::kInvalidArgument, "there is no result named '{}'; expected '{}'", name,
       join(names, "' or '"));
}

const Value& Results::operator[](size_t index) const {
  require(index < values_.size(), "expected the index of one of {} results, found {}",
          values_.size(), index);
  return values_[index].second;
}

}  // namespace tiercel
