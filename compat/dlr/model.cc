#include "model.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "tensors.h"
#include "tiercel/compile.h"

namespace tiercel::dlr {
namespace {

int threads_from_environment() {
  const char* setting = std::getenv("TVM_NUM_THREADS");
  const std::string_view text = setting != nullptr ? setting : "";
  int threads = 0;
  std::from_chars(text.begin(), text.end(), threads);
  return std::max(threads, 0);
}

}  // namespace

Port::Port(std::string_view role, std::string own_name, DType element_type,
           std::optional<Shape> sizes)
    : name(std::move(own_name)),
      label(fmt::format("{} '{}'", role, name)),
      dtype(element_type),
      type_name(to_string(dtype)),
      declared(std::move(sizes)) {
  try {
    to_dlpack(dtype);
  } catch (const Error& error) {
    rethrow_in(label, error);
  }
}

bool Port::is_fixed() const { return declared && std::ranges::count(*declared, -1) == 0; }

const Shape& Port::shape() const {
  require(has_value() || declared, "the rank of {} is not known before it has a value", label);
  return has_value() ? tensor.shape() : *declared;
}

const Tensor& Port::value() const {
  require(has_value(), "{} has no value yet: no call has set it, and no run computed it", label);
  return tensor;
}

void Port::check_type(const Tensor& source) const {
  require(source.dtype() == dtype, "{} has the wrong element type: expected {}, found {}", label,
          type_name, to_string(source.dtype()));
}

void Port::check_shape(const Shape& given) const {
  const auto fits = [](int64_t expected, int64_t size) { return expected < 0 || expected == size; };
  if (declared && !std::ranges::equal(*declared, given, fits)) {
    fail(ErrorCode::kInvalidArgument, "{} has the wrong shape: expected {}, found {}", label,
         to_string(*declared), to_string(given));
  }
}

void Port::make_room(const Shape& given) {
  const bool only_counts = is_fixed() && count_elements(given) == count_elements(*declared);
  const Shape& wanted = only_counts ? *declared : given;
  check_shape(wanted);
  if (is_borrowed_ || !has_value() || tensor.shape() != wanted) {
    tensor = make_tensor(dtype, wanted);
    is_borrowed_ = false;
  }
}

void Port::copy_from(const Tensor& source) {
  check_type(source);
  make_room(source.shape());
  tensor.copy_from(source.reshaped(tensor.shape()));
}

void Port::copy_from(const Shape& given_shape, const void* elements) {
  require(elements != nullptr || count_elements(given_shape) == 0,
          "expected the elements of {}, found a null pointer", label);
  make_room(given_shape);
  if (tensor.size() > 0) {
    std::memmove(tensor.mutable_data(), elements, tensor.byte_size());
  }
}

void Port::refer_to(const Tensor& source) {
  check_type(source);
  check_shape(source.shape());
  tensor = source;
  is_borrowed_ = true;
}

Port* Model::find_argument(std::string_view name) {
  for (std::vector<Port>* ports : {&inputs, &weights}) {
    if (const auto found = std::ranges::find(*ports, name, &Port::name); found != ports->end()) {
      return &*found;
    }
  }
  return nullptr;
}

Port& Model::argument(std::string_view name) {
  if (Port* port = find_argument(name)) {
    return *port;
  }
  std::vector<std::string_view> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &Port::name);
  fail(ErrorCode::kInvalidArgument, "there is no input named '{}'; expected '{}'", name,
       join(names, "' or '"));
}

std::unique_ptr<Model> load_model(const Artifact& artifact, DLDevice device) {
  Metadata metadata(artifact.metadata);
  metadata.check_device_type(device.device_type);
  const bool is_tvm = artifact.model_path.empty();
  if (device.device_type != kDLCPU && (is_tvm || device.device_type != kDLCUDA)) {
    fail(ErrorCode::kUnsupported, "{}: expected the device type {}, found {}",
         is_tvm ? "TVM's GPU artifacts are not supported" : "there is no OpenCL or other back end",
         is_tvm ? "1" : "1 or 2", static_cast<int>(device.device_type));
  }
  const int threads = threads_from_environment();
  std::unique_ptr<Model> model = is_tvm ? load_tvm_model(artifact, threads)
                                        : load_onnx_model(artifact.model_path, device, threads);
  // An ONNX file that comes alone is its own metadata.
  if (is_tvm || metadata.is_present() || is_compiled_folder(artifact.model_path)) {
    metadata.check_names(model->metadata);
    model->metadata = std::move(metadata);
  }
  return model;
}

}  // namespace tiercel::dlr
