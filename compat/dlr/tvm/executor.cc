// Runs an artifact of TVM's graph executor: its kernels in order, over buffers that it has planned.
#include <cstring>
#include <map>

#include "base/error.h"
#include "base/processor.h"
#include "model.h"
#include "tensors.h"
#include "tvm/files.h"
#include "tvm/library.h"

namespace tiercel::dlr {
namespace {

constexpr int kMaxThreads = 1024;

/// The memory of the entries that have one storage number.
struct Storage {
  size_t bytes = 0;
  /// The arguments and outputs that lie in it, and the calls that write to it.
  int users = 0;
  /// Unset while an argument that has it to itself is read where it lies.
  std::shared_ptr<void> own = {};
  void* data = nullptr;
};

struct Step {
  const TvmGraph::Call* call;
  /// Null for a copy.
  TvmKernel kernel;
  /// These have an element for each input, and then for each output.
  std::vector<const Storage*> storages = {};
  std::vector<Shape> shapes = {};
  std::vector<DLTensor> tensors = {};
  std::vector<TvmValue> values = {};
  std::vector<int> codes = {};
};

class TvmModel final : public Model {
 public:
  TvmModel(const Artifact& artifact, int threads)
      : graph_(read_graph(*artifact.graph)), library_(artifact.library_path) {
    add_arguments(*artifact.parameters);
    plan_storage();
    for (const TvmGraph::Call& call : graph_.calls) {
      if (call.function != kNoOperation) {
        add_step(call);
      }
    }
    for (const size_t entry : graph_.outputs) {
      add_output(entry);
    }
    set_threads(threads);
  }

  void run() override {
    for (const Argument& argument : arguments_) {
      place(argument);
    }
    for (Step& step : steps_) {
      try {
        run_step(step);
      } catch (const Error& error) {
        rethrow_in(fmt::format("node '{}'", step.call->node_name), error);
      }
    }
  }

  void set_threads(int threads) override {
    require(threads <= kMaxThreads, "expected at most {} threads, found {}", kMaxThreads, threads);
    pool_ = std::make_unique<ThreadPool>(threads > 0 ? threads : available_cores());
  }

 private:
  struct Argument {
    const Port* port;
    Storage* storage;
  };

  Storage& storage_of(size_t entry) { return storages_[graph_.entries[entry].storage]; }

  void add_arguments(const Contents& parameter_file) {
    const std::map<std::string_view, TvmParameter> parameters = read_parameters(parameter_file);
    inputs.reserve(graph_.arguments.size());
    weights.reserve(graph_.arguments.size());
    for (const auto& [name, entry] : graph_.arguments) {
      const auto& [dtype, shape, storage] = graph_.entries[entry];
      const auto parameter = parameters.find(name);
      const bool is_weight = parameter != parameters.end();
      Port& port = (is_weight ? weights : inputs)
                       .emplace_back(is_weight ? "weight" : "input", name, dtype, shape);
      if (is_weight) {
        fill(port, parameter->second, parameter_file);
      } else {
        port.tensor = make_tensor(dtype, shape);
      }
      arguments_.push_back({&port, &storage_of(entry)});
      ++storage_of(entry).users;
    }
  }

  static void fill(Port& weight, const TvmParameter& parameter, const Contents& file) {
    require(parameter.dtype == weight.dtype &&
                count_elements(parameter.shape) == count_elements(*weight.declared),
            "{}: expected {}{} for {}, found {}{}", file.name, weight.type_name,
            to_string(*weight.declared), weight.label, to_string(parameter.dtype),
            to_string(parameter.shape));
    weight.copy_from(parameter.shape, parameter.bytes.data());
  }

  /// An argument that shares its storage, or is an output, is copied there at the start of each
  /// run.
  void plan_storage() {
    for (const auto& [dtype, shape, number] : graph_.entries) {
      storages_[number].bytes = std::max(storages_[number].bytes, count_bytes(dtype, shape));
    }
    for (const TvmGraph::Call& call : graph_.calls) {
      for (const size_t entry : call.outputs) {
        storage_of(entry).users += call.function != kNoOperation ? 1 : 0;
      }
    }
    for (const size_t entry : graph_.outputs) {
      ++storage_of(entry).users;
    }
    for (const auto& [port, storage] : arguments_) {
      if (storage->users == 1 && storage->bytes == port->tensor.byte_size()) {
        storage->data = port->tensor.address();
      }
    }
    for (auto& [number, storage] : storages_) {
      if (storage.data == nullptr) {
        storage.own = allocate_block(storage.bytes);
        storage.data = storage.own.get();
      }
    }
  }

  void add_step(const TvmGraph::Call& call) {
    const bool copies = call.function == kCopyOperation;
    Step step{&call, copies ? nullptr : library_.kernel(call.function)};
    for (const std::vector<size_t>* entries : {&call.inputs, &call.outputs}) {
      for (const size_t index : *entries) {
        const TvmGraph::Entry& entry = graph_.entries[index];
        Shape& shape = step.shapes.emplace_back(call.flattens ? Shape{count_elements(entry.shape)}
                                                              : entry.shape);
        step.storages.push_back(&storage_of(index));
        step.tensors.push_back({.device = {kDLCPU, 0},
                                .ndim = static_cast<int>(shape.size()),
                                .dtype = to_dlpack(entry.dtype),
                                .shape = shape.data()});
      }
    }
    for (DLTensor& tensor : step.tensors) {
      step.values.push_back({.handle = &tensor});
      step.codes.push_back(kTvmTensor);
    }
    steps_.push_back(std::move(step));
  }

  void add_output(size_t index) {
    const auto& [dtype, shape, number] = graph_.entries[index];
    const Storage& storage = storages_[number];
    Port port("output", std::to_string(outputs.size()), dtype, shape);
    port.tensor = Tensor::borrow(dtype, storage.data, storage.bytes, shape, storage.own);
    outputs.push_back(std::move(port));
  }

  /// A pipeline may have given it another model's output, which need not be aligned for TVM.
  static void place(const Argument& argument) {
    const Tensor& tensor = argument.port->tensor;
    Storage& storage = *argument.storage;
    require(tensor.device() == Device{}, "expected {} on the CPU, found it on a GPU",
            argument.port->label);
    if (!storage.own && reinterpret_cast<uintptr_t>(tensor.data()) % kTensorAlignment != 0) {
      storage.own = allocate_block(storage.bytes);
    }
    storage.data = storage.own ? storage.own.get() : tensor.address();
    if (storage.data != tensor.data() && tensor.size() > 0) {
      std::memmove(storage.data, tensor.data(), tensor.byte_size());
    }
  }

  void run_step(Step& step) {
    for (size_t i = 0; i < step.tensors.size(); ++i) {
      step.tensors[i].data = step.storages[i]->data;
    }
    if (step.kernel != nullptr) {
      call_kernel(step.kernel, {step.values, step.codes}, *pool_);
    } else {
      const TvmGraph::Entry& result = graph_.entries[step.call->outputs[0]];
      std::memmove(step.tensors[1].data, step.tensors[0].data,
                   count_bytes(result.dtype, result.shape));
    }
  }

  const TvmGraph graph_;
  const TvmLibrary library_;
  std::map<int64_t, Storage> storages_;
  std::vector<Argument> arguments_;
  std::vector<Step> steps_;
  std::unique_ptr<ThreadPool> pool_;
};

}  // namespace

std::unique_ptr<Model> load_tvm_model(const Artifact& artifact, int threads) {
  return std::make_unique<TvmModel>(artifact, threads);
}

}  // namespace tiercel::dlr
