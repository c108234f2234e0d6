// The functions of "dlr.h": they check pointers, and turn exceptions into a status and a text.
#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/function_ref.h"
#include "dlr.h"
#include "model.h"
#include "tensors.h"

namespace tiercel::dlr {
namespace {

thread_local std::string last_error;

int guarded(FunctionRef<void()> action) {
  try {
    action();
    return 0;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  } catch (const std::exception& error) {
    last_error = error.what();
  }
  return -1;
}

template <class T>
T* given(T* pointer, std::string_view what) {
  require(pointer != nullptr, "expected {}, found a null pointer", what);
  return pointer;
}

template <class T>
T& answer(T* pointer) {
  return *given(pointer, "a place for the answer");
}

int with_model(DLRModelHandle* handle, FunctionRef<void(Model&)> action) {
  return guarded(
      [&] { action(*static_cast<Model*>(given(*given(handle, "a handle"), "a model"))); });
}

int create(DLRModelHandle* handle, FunctionRef<std::unique_ptr<Model>()> make) {
  return guarded([&] {
    *given(handle, "a handle") = nullptr;
    *handle = make().release();
  });
}

DLDevice device_of(int type, int id) {
  require(type >= kDLCPU && type <= kDLExtDev, "expected a device type such as 1 or 2, found {}",
          type);
  return {static_cast<DLDeviceType>(type), id};
}

const Port& port_at(const std::vector<Port>& ports, int index, std::string_view role) {
  require(index >= 0 && index < std::ssize(ports),
          "{} index is out of range: expected one below {}, found {}", role, ports.size(), index);
  return ports[index];
}

const Port& input_at(const Model& model, int index) {
  return port_at(model.inputs, index, "Input");
}

const Port& output_at(const Model& model, int index) {
  return port_at(model.outputs, index, "Output");
}

int output_index(const Model& model, const char* name) {
  return model.metadata.output_index(given(name, "a name"), static_cast<int>(model.outputs.size()));
}

void tell_size_and_rank(const Port& port, int64_t* size, int* dim) {
  const Shape& shape = port.shape();
  answer(size) = std::ranges::count(shape, -1) > 0 ? -1 : count_elements(shape);
  answer(dim) = static_cast<int>(shape.size());
}

void tell_shape(const Port& port, int64_t* shape) {
  if (!port.shape().empty()) {
    std::ranges::copy(port.shape(), &answer(shape));
  }
}

Tensor on_host(const Port& port) {
  return port.value().device() == Device{} ? port.value() : port.value().to(Device{});
}

void copy_out(const Port& port, void* data) {
  if (const Tensor value = on_host(port); value.size() > 0) {
    std::memmove(given(data, "a place for the elements"), value.data(), value.byte_size());
  }
}

Tensor view_given(void* tensor) {
  return view_of(*static_cast<const DLTensor*>(given(tensor, "a DLTensor")));
}

const DLManagedTensor* lend(const Tensor& tensor) {
  struct Loan {
    Tensor tensor;
    DLManagedTensor managed;
  };
  // Unlike the output's own handle, this one keeps its shape and memory if a run resizes that.
  const Tensor pinned = tensor.reshaped(tensor.shape());
  const auto end = [](DLManagedTensor* self) { delete static_cast<Loan*>(self->manager_ctx); };
  auto loan = std::make_unique<Loan>(Loan{pinned, {describe(pinned), nullptr, end}});
  loan->managed.manager_ctx = loan.get();
  return &loan.release()->managed;
}

}  // namespace
}  // namespace tiercel::dlr

using namespace tiercel;
using namespace tiercel::dlr;

int CreateDLRModel(DLRModelHandle* handle, const char* path, int dev_type, int dev_id) {
  return create(handle, [&] {
    return load_model(find_artifact(given(path, "a path")), device_of(dev_type, dev_id));
  });
}

int CreateDLRModelFromModelElem(DLRModelHandle* handle, const DLRModelElem* elements, size_t count,
                                int dev_type, int dev_id) {
  return create(handle, [&] {
    return load_model(artifact_from({given(elements, "elements"), count}),
                      device_of(dev_type, dev_id));
  });
}

int CreateDLRPipeline(DLRModelHandle* handle, int count, const char** paths, int dev_type,
                      int dev_id) {
  return create(handle, [&] {
    std::vector<std::unique_ptr<Model>> stages(std::max(count, 0));
    for (int i = 0; i < count; ++i) {
      stages[i] = load_model(find_artifact(given(given(paths, "paths")[i], "a path")),
                             device_of(dev_type, dev_id));
    }
    return make_pipeline(std::move(stages));
  });
}

int DeleteDLRModel(DLRModelHandle* handle) {
  return guarded(
      [&] { delete static_cast<Model*>(std::exchange(*given(handle, "a handle"), nullptr)); });
}

int RunDLRModel(DLRModelHandle* handle) {
  return with_model(handle, [](Model& model) { model.run(); });
}

int GetDLRNumInputs(DLRModelHandle* handle, int* count) {
  return with_model(handle, [&](Model& model) { answer(count) = std::ssize(model.inputs); });
}

int GetDLRNumWeights(DLRModelHandle* handle, int* count) {
  return with_model(handle, [&](Model& model) { answer(count) = std::ssize(model.weights); });
}

int GetDLRNumOutputs(DLRModelHandle* handle, int* count) {
  return with_model(handle, [&](Model& model) { answer(count) = std::ssize(model.outputs); });
}

int GetDLRInputName(DLRModelHandle* handle, int index, const char** name) {
  return with_model(handle,
                    [&](Model& model) { answer(name) = input_at(model, index).name.c_str(); });
}

int GetDLRWeightName(DLRModelHandle* handle, int index, const char** name) {
  return with_model(handle, [&](Model& model) {
    answer(name) = port_at(model.weights, index, "Weight").name.c_str();
  });
}

int GetDLRInputType(DLRModelHandle* handle, int index, const char** type) {
  return with_model(handle,
                    [&](Model& model) { answer(type) = input_at(model, index).type_name.c_str(); });
}

int GetDLROutputType(DLRModelHandle* handle, int index, const char** type) {
  return with_model(
      handle, [&](Model& model) { answer(type) = output_at(model, index).type_name.c_str(); });
}

int GetDLRInputSizeDim(DLRModelHandle* handle, int index, int64_t* size, int* dim) {
  return with_model(handle,
                    [&](Model& model) { tell_size_and_rank(input_at(model, index), size, dim); });
}

int GetDLROutputSizeDim(DLRModelHandle* handle, int index, int64_t* size, int* dim) {
  return with_model(handle,
                    [&](Model& model) { tell_size_and_rank(output_at(model, index), size, dim); });
}

int GetDLRInputShape(DLRModelHandle* handle, int index, int64_t* shape) {
  return with_model(handle, [&](Model& model) { tell_shape(input_at(model, index), shape); });
}

int GetDLROutputShape(DLRModelHandle* handle, int index, int64_t* shape) {
  return with_model(handle, [&](Model& model) { tell_shape(output_at(model, index), shape); });
}

int GetDLRHasMetadata(DLRModelHandle* handle, bool* has_metadata) {
  return with_model(handle,
                    [&](Model& model) { answer(has_metadata) = model.metadata.is_present(); });
}

int GetDLROutputName(DLRModelHandle* handle, int index, const char** name) {
  return with_model(
      handle, [&](Model& model) { answer(name) = model.metadata.output_name(index).c_str(); });
}

int GetDLROutputIndex(DLRModelHandle* handle, const char* name, int* index) {
  return with_model(handle, [&](Model& model) { answer(index) = output_index(model, name); });
}

int SetDLRInput(DLRModelHandle* handle, const char* name, const int64_t* shape, const void* data,
                int dim) {
  return with_model(handle, [&](Model& model) {
    require(dim == 0 || (dim > 0 && shape != nullptr), "expected a shape of {} sizes", dim);
    model.argument(given(name, "a name")).copy_from({shape, shape + dim}, data);
  });
}

int GetDLRInput(DLRModelHandle* handle, const char* name, void* data) {
  return with_model(handle,
                    [&](Model& model) { copy_out(model.argument(given(name, "a name")), data); });
}

int GetDLROutput(DLRModelHandle* handle, int index, void* data) {
  return with_model(handle, [&](Model& model) { copy_out(output_at(model, index), data); });
}

int GetDLROutputByName(DLRModelHandle* handle, const char* name, void* data) {
  return with_model(
      handle, [&](Model& model) { copy_out(output_at(model, output_index(model, name)), data); });
}

int GetDLROutputPtr(DLRModelHandle* handle, int index, const void** data) {
  return with_model(handle,
                    [&](Model& model) { answer(data) = output_at(model, index).value().data(); });
}

int SetDLRInputTensor(DLRModelHandle* handle, const char* name, void* tensor) {
  return with_model(handle, [&](Model& model) {
    if (Port* port = model.find_argument(given(name, "a name"))) {
      port->copy_from(view_given(tensor));
    }
  });
}

int SetDLRInputTensorZeroCopy(DLRModelHandle* handle, const char* name, void* tensor) {
  return with_model(handle, [&](Model& model) {
    if (Port* port = model.find_argument(given(name, "a name"))) {
      const Tensor view = view_given(tensor);
      const size_t excess = reinterpret_cast<uintptr_t>(view.address()) % kTensorAlignment;
      require(excess == 0, "expected {} at a multiple of {} bytes, found it {} past one",
              port->label, kTensorAlignment, excess);
      port->refer_to(view);
    }
  });
}

int GetDLROutputTensor(DLRModelHandle* handle, int index, void* tensor) {
  return with_model(handle, [&](Model& model) {
    const Tensor& output = output_at(model, index).value();
    const Tensor target = view_given(tensor);
    target.copy_from(target.size() == output.size() ? output.reshaped(target.shape()) : output);
  });
}

int GetDLROutputManagedTensorPtr(DLRModelHandle* handle, int index, const void** tensor) {
  return with_model(handle, [&](Model& model) {
    const void*& result = answer(tensor);
    result = lend(output_at(model, index).value());
  });
}

const char* DLRGetLastError() { return last_error.c_str(); }

int GetDLRBackend(DLRModelHandle* handle, const char** name) {
  return with_model(handle, [&](Model& model) { answer(name) = model.backend(); });
}

int GetDLRVersion(const char** version) {
  return guarded([&] {
    static const std::string kVersion = fmt::format("{}.{}.{}", DLR_MAJOR, DLR_MINOR, DLR_PATCH);
    answer(version) = kVersion.c_str();
  });
}

int GetDLRDeviceType(const char* path) {
  int type = -1;
  guarded([&] { type = Metadata(find_metadata(given(path, "a path"))).device_type(); });
  return type;
}

int SetDLRNumThreads(DLRModelHandle* handle, int threads) {
  return with_model(handle, [&](Model& model) { model.set_threads(std::max(threads, 0)); });
}

int UseDLRCPUAffinity(DLRModelHandle* handle, int /*use*/) {
  return with_model(handle, [](Model& /*model*/) {});
}

int SetDLRCustomAllocatorMalloc(DLRMallocFunctionPtr function) {
  custom_allocator().malloc = function;
  return 0;
}

int SetDLRCustomAllocatorFree(DLRFreeFunctionPtr function) {
  custom_allocator().free = function;
  return 0;
}

int SetDLRCustomAllocatorMemalign(DLRMemalignFunctionPtr function) {
  custom_allocator().memalign = function;
  return 0;
}

int TiercelGetDLRDeviceType(DLRModelHandle* handle, int* dev_type) {
  return with_model(handle, [&](Model& model) { answer(dev_type) = model.metadata.device_type(); });
}

int TiercelGetDLRInputTensor(DLRModelHandle* handle, const char* name, const void** tensor) {
  return with_model(handle, [&](Model& model) {
    const void*& result = answer(tensor);
    result = lend(on_host(model.argument(given(name, "a name"))));
  });
}
