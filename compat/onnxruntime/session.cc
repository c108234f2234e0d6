// Making sessions, and describing their inputs and outputs.
#include "session.h"

#include <unistd.h>

#include <fstream>

#include "functions.h"
#include "tiercel/error.h"
#include "types.h"

namespace tiercel::ort {
namespace {

namespace fs = std::filesystem;

/// The file's own notes, with the sizes that follow from the inputs filled in.
std::vector<ValueInfo> merged_outputs(const Session& session) {
  std::vector<ValueInfo> outputs = session.computed_outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::optional<std::vector<Dimension>>& shape = outputs[i].type.shape;
    const std::optional<std::vector<Dimension>>& declared = session.outputs()[i].type.shape;
    if (!shape) {
      shape = declared;
    } else if (declared && declared->size() == shape->size()) {
      for (size_t axis = 0; axis < shape->size(); ++axis) {
        (*shape)[axis] = (*shape)[axis].size < 0 ? (*declared)[axis] : (*shape)[axis];
      }
    }
  }
  return outputs;
}

/// The engine gains nothing from knowing these sizes, but programs read them back.
std::vector<ValueInfo> with_overrides(std::vector<ValueInfo> values,
                                      const OrtSessionOptions& options) {
  const auto fix = [](Dimension& axis, const auto& sizes, const std::string& key) {
    if (const auto found = sizes.find(key); axis.size < 0 && found != sizes.end()) {
      axis = {found->second, "", axis.denotation};
    }
  };
  for (ValueInfo& value : values) {
    for (Dimension& axis : value.type.shape ? *value.type.shape : std::span<Dimension>()) {
      fix(axis, options.sizes_by_name, axis.name);
      fix(axis, options.sizes_by_denotation, axis.denotation);
    }
  }
  return values;
}

void warn(const SessionOptions& options, const std::string& text) {
  if (options.log_level > LogLevel::kWarning) {
    return;
  }
  if (options.log_sink) {
    options.log_sink({LogLevel::kWarning, options.log_id, text});
  } else {
    fmt::print(stderr, "tiercel: warning: {}\n", text);
  }
}

/// A program that asks for the optimised model loads that file next time. The source serves as
/// well, unless it has left its external data behind, and then nothing is saved.
void save_as_optimized(const fs::path& path, const std::function<void(std::ostream&)>& write,
                       const SessionOptions& options) {
  if (path.extension() == ".ort") {
    fail(OrtErrorCode::kNotImplemented, "the format of '{}' is not implemented by Tiercel",
         path.string());
  }
  const fs::path draft = fmt::format("{}.{}.draft", path.string(), gettid());
  std::ofstream file(draft, std::ios::binary);
  write(file);
  file.close();
  std::error_code failure(file ? 0 : errno, std::generic_category());
  try {
    if (!failure) {
      const Model check(draft);
      fs::rename(draft, path, failure);
    }
  } catch (const Error& error) {
    warn(options, fmt::format("the model is not saved as '{}': {}", path.string(), error.what()));
  }
  unlink(draft.c_str());
  if (failure) {
    fail(OrtErrorCode::kFail, "cannot save the model as '{}': {}", path.string(),
         failure.message());
  }
}

struct Source {
  std::function<Session(const OrtSessionOptions&, const SessionOptions&)> load;
  std::function<void(std::ostream&)> write;
};

void create(const OrtEnv* env, const Source& source, const OrtSessionOptions* wanted,
            OrtSession** out) {
  given(out) = nullptr;
  const OrtSessionOptions& options = wanted != nullptr ? *wanted : OrtSessionOptions();
  const auto stop_if_cancelled = [&] {
    if (*options.cancels_load) {
      fail(OrtErrorCode::kLoadCancelled, "loading the model was cancelled");
    }
  };
  stop_if_cancelled();
  const Session session = source.load(options, options.for_engine(settings_of(env)));
  stop_if_cancelled();
  if (!options.optimized_model_path.empty()) {
    save_as_optimized(options.optimized_model_path, source.write, session.options());
  }
  hand_out(out, session, options);
}

const ValueInfo& value_at(const std::vector<ValueInfo>& values, size_t index) {
  if (index >= values.size()) {
    fail(OrtErrorCode::kFail, "expected the index of one of {} values, found {}", values.size(),
         index);
  }
  return values[index];
}

const std::vector<ValueInfo>& initializers_of(const OrtSession* session) {
  return given(session).runner.session().model().overridable_inputs();
}

void tell_memory(const OrtSession& session, size_t expected, std::span<const OrtMemoryInfo*> out) {
  require(out.size() == expected, "expected room for {} answers, found {}", expected, out.size());
  std::ranges::fill(out, &session.memory);
}

}  // namespace

Runner::Runner(Session session, void* stream) : session_(std::move(session)), stream_(stream) {
  const auto add = [](ByName& table, const std::vector<ValueInfo>& values) {
    for (const ValueInfo& value : values) {
      table.emplace(value.name, &value);
    }
  };
  Declarations declarations;
  add(declarations.inputs, session_.inputs());
  add(declarations.inputs, session_.model().overridable_inputs());
  add(declarations.outputs, session_.outputs());
  declarations_ = std::make_shared<const Declarations>(std::move(declarations));
}

const ValueInfo* Runner::find_input(std::string_view name) const {
  const auto found = declarations_->inputs.find(name);
  return found != declarations_->inputs.end() ? found->second : nullptr;
}

const ValueInfo* Runner::find_output(std::string_view name) const {
  const auto found = declarations_->outputs.find(name);
  return found != declarations_->outputs.end() ? found->second : nullptr;
}

void CreateSession(const OrtEnv* env, const char* path, const OrtSessionOptions* options,
                   OrtSession** out) {
  const fs::path file = given_text(path);
  const auto load = [&](const OrtSessionOptions&, const SessionOptions& engine_options) {
    return Session(file, engine_options);
  };
  const auto write = [&](std::ostream& target) {
    target << std::ifstream(fs::is_directory(file) ? file / "model.onnx" : file).rdbuf();
  };
  create(env, {load, write}, options, out);
}

void CreateSessionFromArray(const OrtEnv* env, const void* data, size_t size,
                            const OrtSessionOptions* options, OrtSession** out) {
  const std::span<const char> bytes = given(static_cast<const char*>(data), size);
  require(size > 0, "expected the bytes of a model, found none");
  const auto load = [&](const OrtSessionOptions& own, const SessionOptions& engine_options) {
    const char* folder =
        find_entry(own.entries, "session.model_external_initializers_file_folder_path");
    return Session(Model(std::as_bytes(bytes), folder != nullptr ? folder : ""), engine_options);
  };
  const auto write = [&](std::ostream& target) { target.write(bytes.data(), std::ssize(bytes)); };
  create(env, {load, write}, options, out);
}

void CreateSessionWithPrepackedWeightsContainer(const OrtEnv* env, const char* path,
                                                const OrtSessionOptions* options,
                                                OrtPrepackedWeightsContainer* /*container*/,
                                                OrtSession** out) {
  CreateSession(env, path, options, out);
}

void CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv* env, const void* data, size_t size, const OrtSessionOptions* options,
    OrtPrepackedWeightsContainer* /*container*/, OrtSession** out) {
  CreateSessionFromArray(env, data, size, options, out);
}

void ReleaseSession(OrtSession* session) noexcept { delete session; }

void CreateAllocator(const OrtSession* session, const OrtMemoryInfo* memory, OrtAllocator** out) {
  const Device device = given(memory).device();
  require(device == Device{} || device == given(session).memory.device(),
          "the session has no allocator for '{}'", to_string(device));
  OrtAllocator*& place = given(out);
  place = new_allocator(*memory);
}

void SessionGetInputCount(const OrtSession* session, size_t* out) {
  given(out) = given(session).inputs.size();
}

void SessionGetOutputCount(const OrtSession* session, size_t* out) {
  given(out) = given(session).outputs.size();
}

void SessionGetOverridableInitializerCount(const OrtSession* session, size_t* out) {
  given(out) = initializers_of(session).size();
}

void SessionGetInputName(const OrtSession* session, size_t index, OrtAllocator* allocator,
                         char** out) {
  hand_out_text(value_at(given(session).inputs, index).name, allocator, out);
}

void SessionGetOutputName(const OrtSession* session, size_t index, OrtAllocator* allocator,
                          char** out) {
  hand_out_text(value_at(given(session).outputs, index).name, allocator, out);
}

void SessionGetOverridableInitializerName(const OrtSession* session, size_t index,
                                          OrtAllocator* allocator, char** out) {
  hand_out_text(value_at(initializers_of(session), index).name, allocator, out);
}

void SessionGetInputTypeInfo(const OrtSession* session, size_t index, OrtTypeInfo** out) {
  hand_out(out, value_at(given(session).inputs, index).type);
}

void SessionGetOutputTypeInfo(const OrtSession* session, size_t index, OrtTypeInfo** out) {
  hand_out(out, value_at(given(session).outputs, index).type);
}

void SessionGetOverridableInitializerTypeInfo(const OrtSession* session, size_t index,
                                              OrtTypeInfo** out) {
  hand_out(out, value_at(initializers_of(session), index).type);
}

void SessionGetMemoryInfoForInputs(const OrtSession* session, const OrtMemoryInfo** out,
                                   size_t count) {
  tell_memory(given(session), given(session).inputs.size(), given(out, count));
}

void SessionGetMemoryInfoForOutputs(const OrtSession* session, const OrtMemoryInfo** out,
                                    size_t count) {
  tell_memory(given(session), given(session).outputs.size(), given(out, count));
}

}  // namespace tiercel::ort

OrtSession::OrtSession(const tiercel::Session& session, const OrtSessionOptions& options)
    : runner{session, options.provider ? options.provider->stream : nullptr},
      inputs(tiercel::ort::with_overrides(session.inputs(), options)),
      outputs(tiercel::ort::with_overrides(tiercel::ort::merged_outputs(session), options)),
      memory(OrtMemoryInfo::of(session.options().device)),
      trace(session.options().profiler, options.profile_prefix.value_or("")) {}
