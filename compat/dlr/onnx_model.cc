// A compiled folder or an ONNX file, run by a Session.
#include "base/error.h"
#include "model.h"
#include "tensors.h"
#include "tiercel/binding.h"

namespace tiercel::dlr {
namespace {

Port make_port(std::string_view role, const ValueInfo& value) {
  if (value.type.kind != ValueKind::kTensor) {
    fail(ErrorCode::kUnsupported, "DLR's API passes only tensors, but {} '{}' is {}", role,
         value.name, to_string(value.type));
  }
  std::optional<Shape> shape;
  if (value.type.shape) {
    shape.emplace();
    for (const Dimension& axis : *value.type.shape) {
      shape->push_back(std::max<int64_t>(axis.size, -1));
    }
  }
  return {role, value.name, value.type.dtype, shape};
}

SessionOptions options_for(DLDevice device, int threads) {
  const bool is_gpu = device.device_type == kDLCUDA;
  return {.threads = threads,
          .device = is_gpu ? Device{DeviceKind::kCuda, device.device_id} : Device{}};
}

class OnnxModel final : public Model {
 public:
  OnnxModel(const std::string& path, DLDevice device, int threads)
      : session_(std::filesystem::path(path), options_for(device, threads)) {
    for (const ValueInfo& input : session_.inputs()) {
      fill_if_fixed(inputs.emplace_back(make_port("input", input)));
    }
    for (const ValueInfo& weight : session_.model().overridable_inputs()) {
      weights.push_back(make_port("weight", weight));
    }
    std::vector<std::string> names;
    for (const ValueInfo& output : session_.computed_outputs()) {
      fill_if_fixed(outputs.emplace_back(make_port("output", output)));
      names.push_back(output.name);
    }
    metadata = Metadata::of_names(names);
  }

  void run() override {
    if (!binding_) {
      binding_ = bind_outputs();
    }
    for (const Port& input : inputs) {
      binding_->bind_input(input.name, input.value());
    }
    for (const Port& weight : weights) {
      if (weight.has_value()) {
        binding_->bind_input(weight.name, weight.tensor);
      }
    }
    session_.run(*binding_);
    for (Port& output : outputs) {
      output.tensor = binding_->output(output.name).tensor();
    }
  }

  void set_threads(int threads) override {
    SessionOptions options = session_.options();
    if (std::exchange(options.threads, threads) != threads) {
      session_ = Session(session_.model(), options);
      binding_.reset();
    }
  }

 private:
  static void fill_if_fixed(Port& port) {
    if (port.is_fixed()) {
      port.tensor = make_tensor(port.dtype, *port.declared);
    }
  }

  /// An output keeps its memory for as long as it keeps its shape.
  Binding bind_outputs() const {
    Binding binding(session_);
    for (const Port& output : outputs) {
      binding.bind_output(output.name,
                          output.is_fixed() ? output.tensor : Tensor::empty(output.dtype));
    }
    return binding;
  }

  Session session_;
  /// Made by the first run, since binding an output waits for the check of a compiled folder.
  std::optional<Binding> binding_;
};

}  // namespace

std::unique_ptr<Model> load_onnx_model(const std::string& path, DLDevice device, int threads) {
  return std::make_unique<OnnxModel>(path, device, threads);
}

}  // namespace tiercel::dlr
