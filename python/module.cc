// The private extension `tiercel._core`: a thin view of the C++ API, on which the package builds.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "arrays.h"
#include "interpreter.h"
#include "parts.h"
#include "plain_feed.h"
#include "text.h"
#include "tiercel/picture.h"
#include "tiercel/tiercel.h"
#include "values.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

/// The name of the class in `tiercel._errors`.
const char* exception_name(const Error& error) {
  switch (error.code()) {
    case ErrorCode::kInvalidArgument:
      return "InvalidArgumentError";
    case ErrorCode::kNoSuchFile:
      return "NoSuchFileError";
    case ErrorCode::kInvalidFile:
    case ErrorCode::kInvalidModel:
      return "InvalidModelError";
    case ErrorCode::kUnsupported:
      return "UnsupportedError";
    case ErrorCode::kCancelled:
      return "CancelledError";
    case ErrorCode::kDevice:
      return "DeviceError";
    case ErrorCode::kOutOfMemory:
      return "OutOfMemoryError";
    default:
      return "Error";
  }
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("tiercel._errors").attr(exception_name(error));
    const nb::object exception = type(decode_for_display(error.what()));
    if (error.code() == ErrorCode::kInvalidFile) {
      exception.attr("_is_in_the_bytes") = true;
    }
    PyErr_SetObject(type.ptr(), exception.ptr());
  }
}

std::optional<TypeInfo> element_of(const TypeInfo& type) {
  return type.element ? std::optional(*type.element) : std::nullopt;
}

void bind_types(nb::module_& module) {
  nb::enum_<ValueKind>(module, "ValueKind")
      .value("NONE", ValueKind::kNone)
      .value("TENSOR", ValueKind::kTensor)
      .value("SEQUENCE", ValueKind::kSequence)
      .value("MAP", ValueKind::kMap)
      .value("OPTIONAL", ValueKind::kOptional)
      .value("SPARSE_TENSOR", ValueKind::kSparseTensor);
  nb::class_<Dimension>(module, "Dimension")
      .def_ro("size", &Dimension::size)
      .def_prop_ro("name", [](const Dimension& axis) { return decode(axis.name); })
      .def_prop_ro("denotation", [](const Dimension& axis) { return decode(axis.denotation); });
  nb::class_<TypeInfo>(module, "TypeInfo")
      .def_ro("kind", &TypeInfo::kind)
      .def_ro("shape", &TypeInfo::shape)
      .def_prop_ro("dtype", [](const TypeInfo& type) { return to_string(type.dtype); })
      .def_prop_ro("element", &element_of);
  nb::class_<ValueInfo>(module, "ValueInfo")
      .def_prop_ro("name", [](const ValueInfo& value) { return decode(value.name); })
      .def_ro("type", &ValueInfo::type);
  nb::class_<Tensor>(module, "Tensor").doc() = "Strings on their way into a run.";
}

void bind_options(nb::module_& module) {
  nb::enum_<OptimizationLevel>(module, "OptimizationLevel")
      .value("NONE", OptimizationLevel::kNone)
      .value("BASIC", OptimizationLevel::kBasic)
      .value("ALL", OptimizationLevel::kAll);
  nb::enum_<LogLevel>(module, "LogLevel")
      .value("VERBOSE", LogLevel::kVerbose)
      .value("INFO", LogLevel::kInfo)
      .value("WARNING", LogLevel::kWarning)
      .value("ERROR", LogLevel::kError)
      .value("OFF", LogLevel::kOff);
  nb::class_<SessionOptions>(module, "Options")
      .def("__init__",
           [](SessionOptions* self, int threads, OptimizationLevel optimization,
              int64_t memory_limit, const nb::str& log_id, LogLevel log_level) {
             new (self) SessionOptions{.threads = threads,
                                       .optimization = optimization,
                                       .memory_limit = memory_limit,
                                       .log_id = encode(log_id),
                                       .log_level = log_level,
                                       .custom_operators = {image_decoder()}};
           })
      .def("use_gpu",
           [](SessionOptions& self, int index, bool allow_cpu_fallback, bool allow_tf32) {
             self.device = {DeviceKind::kCuda, index};
             self.allow_cpu_fallback = allow_cpu_fallback;
             self.allow_tf32 = allow_tf32;
           })
      .def("use_cpu", [](SessionOptions& self) { self.device = {}; });
}

std::vector<int> usable_gpus() {
  const Unlocked unlocked;
  std::vector<int> indices;
  for (const DeviceInfo& info : list_devices()) {
    if (info.device.kind == DeviceKind::kCuda) {
      indices.push_back(info.device.index);
    }
  }
  return indices;
}

Session load_path(const nb::bytes& path, const SessionOptions& options) {
  const std::filesystem::path file = to_path(path);
  const Unlocked unlocked;
  return Session(file, options);
}

Session load_bytes(const nb::bytes& model, const nb::bytes& data_folder,
                   const SessionOptions& options) {
  const auto bytes = std::as_bytes(std::span(model.c_str(), model.size()));
  const std::filesystem::path folder = to_path(data_folder);
  const Unlocked unlocked;
  // Only a Session that loads the model itself can profile that.
  return folder.empty() ? Session(bytes, options) : Session(Model(bytes, folder), options);
}

/// The keys are the fields of `tiercel.ModelMetadata`.
nb::dict metadata_of(const Session& session) {
  const ModelMetadata& metadata = session.metadata();
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) {
    properties[decode(key)] = decode(value);
  }
  nb::dict fields;
  fields["producer_name"] = decode(metadata.producer_name);
  fields["graph_name"] = decode(metadata.graph_name);
  fields["graph_description"] = decode(metadata.graph_description);
  fields["domain"] = decode(metadata.domain);
  fields["description"] = decode(metadata.description);
  fields["version"] = metadata.version;
  fields["custom_metadata_map"] = properties;
  return fields;
}

/// The keys are the fields of `tiercel.Step`.
nb::list steps_of(const Session& session) {
  // The first call may check a compiled folder's cache, or compile the model anew.
  const std::vector<StepInfo> infos = [&] {
    const Unlocked unlocked;
    return session.steps();
  }();
  nb::list steps;
  for (const StepInfo& step : infos) {
    nb::list nodes;
    for (const NodeInfo& node : step.nodes) {
      const bool is_named = !node.name.empty() || node.outputs.empty();
      nodes.append(decode(is_named ? node.name : node.outputs.front()));
    }
    nb::dict fields;
    fields["op"] = decode(step.op);
    fields["nodes"] = nodes;
    fields["device"] = decode(to_string(step.device));
    fields["kernel"] = decode(step.kernel);
    fields["fallback"] = decode(step.fallback);
    fields["depth"] = step.depth;
    steps.append(fields);
  }
  return steps;
}

/// Gives Python's own objects, or else Values.
template <bool kAsValues>
nb::list run_on(const Session& session, const std::vector<NamedValue>& inputs,
                const std::vector<nb::str>& output_names, RunWatch watch) {
  std::vector<std::string> outputs;
  outputs.reserve(output_names.size());
  for (const nb::str& name : output_names) {
    outputs.push_back(encode(name));
  }
  const Results results =
      watch.run([&](const RunOptions& options) { return session.run(inputs, outputs, options); });
  nb::list objects;
  for (const NamedValue& result : results) {
    objects.append(kAsValues ? nb::cast(Value(result.second)) : to_python(result.second));
  }
  return objects;
}

template <bool kAsValues>
nb::list run(const Session& session, const Feed& feed, const std::vector<nb::str>& output_names,
             const StopFlag* flag, uintptr_t stream) {
  // A sequence among the results may hold an input's tensors.
  BorrowedArrays arrays(kAsValues ? BorrowedArrays::Keeper::kValues
                                  : BorrowedArrays::Keeper::kThis);
  return run_on<kAsValues>(session, arrays.borrow_feed(feed), output_names, {flag, stream});
}

/// None, with nothing done, unless the feed is plain and the names are None or a list of strings.
nb::object run_plain(const Session& session, const nb::dict& declared, nb::handle feed,
                     nb::handle output_names, const StopFlag* flag, uintptr_t stream) {
  std::vector<nb::str> names;
  PlainFeed plain;
  const bool has_names = output_names.is_none() || (PyList_CheckExact(output_names.ptr()) != 0 &&
                                                    nb::try_cast(output_names, names));
  if (!has_names || !plain.read(feed, declared)) {
    return nb::none();
  }
  return run_on<false>(session, plain.inputs(), names, {flag, stream});
}

void bind_session(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def_static("from_path", &load_path)
      .def_static("from_bytes", &load_bytes)
      .def("inputs", &Session::inputs)
      .def("outputs", &Session::outputs)
      .def("computed_outputs", &Session::computed_outputs)
      .def("overridable_inputs",
           [](const Session& session) { return session.model().overridable_inputs(); })
      .def("metadata", &metadata_of)
      .def("steps", &steps_of)
      .def("trim", &Session::trim, nb::call_guard<Unlocked>())
      .def("run", &run<false>, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("run_plain", &run_plain, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
           nb::arg())
      .def("run_to_values", &run<true>, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace

NB_MODULE(_core, module) {
  // A session that is still alive when its program ends is no fault, and worth no warning.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(&translate_error);
  RunWatch::find_main_thread();
  module.def("version", &version);
  module.def("encode_strings", &encode_strings);
  module.def("usable_gpus", &usable_gpus);
  bind_types(module);
  bind_options(module);
  bind_session(module);
  bind_binding(module);
  bind_compile(module);
  bind_diff(module);
  bind_dlpack(module);
  bind_dlr(module);
  bind_profiler(module);
  bind_pictures(module);
}

}  // namespace tiercel::python
