// The mock's cuDNN: handles, descriptors, and heuristics that list every engine that must not be
// chosen ahead of those that may be.
//
// Settings: CUDNN_VERSION and CUDNN_CUDA_VERSION; CUDNN_DECLINES, which is 1 for fused graphs, 2
// for all but the heuristics of last resort, and 3 for all; CUDNN_DROPS_NAN and
// CUDNN_DROPS_INFINITY; CUDNN_FUSES_SLOWLY, which keeps tensor cores from fused graphs;
// CUDNN_HEURISTICS_STATUS. Counters: CUDNN_PLANS, which are alive, CUDNN_QUERIES and CUDNN_RUNS.
#include <algorithm>
#include <set>

#include "mock_cuda/cudnn_graph.h"
#include "mock_cuda/mock.h"

struct cudnnContext {
  int device;
  cudaStream_t stream = nullptr;
};

namespace tiercel::mock::cudnn {
namespace {

struct Engine {
  std::vector<cudnnBackendNumericalNote_t> numerical_notes = {};
  std::vector<cudnnBackendBehaviorNote_t> behavior_notes = {};
  int64_t workspace_bytes = 0;
  bool can_be_planned = true;
  bool can_run = true;
  bool is_right = false;

  bool has_tensor_cores() const {
    return std::ranges::count(numerical_notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
  }
};

/// The last is the one of last resort.
const std::vector<Engine>& engines() {
  static const std::vector<Engine> all{
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}},
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE,
                           CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}},
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}},
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_FFT}},
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_WINOGRAD}},
      {.behavior_notes = {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}},
      {.workspace_bytes = int64_t{1} << 40},
      {.can_be_planned = false},
      {.can_run = false},
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, .is_right = true},
      {.workspace_bytes = 1000, .is_right = true},
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP}, .is_right = true}};
  return all;
}

/// Queued work watches the lifetime of its plan.
struct Object : Descriptor {
  std::shared_ptr<int> lifetime = std::make_shared<int>();
};

std::set<const void*>& living() {
  static auto* const all = new std::set<const void*>;
  return *all;
}

Object& object_at(cudnnBackendDescriptor_t descriptor) {
  expect(living().contains(descriptor), "a descriptor that has not been destroyed");
  return *static_cast<Object*>(descriptor);
}

cudnnContext& context_of(void* handle) {
  expect(
      living().contains(handle) && static_cast<cudnnHandle_t>(handle)->device == current_device(),
      "a handle of the current GPU");
  return *static_cast<cudnnHandle_t>(handle);
}

template <class Function>
cudnnStatus_t guarded(const char* call, const Function& function) {
  const auto held = lock();
  try {
    function();
    return CUDNN_STATUS_SUCCESS;
  } catch (const Misuse& misuse) {
    complain(call, misuse.what());
    return CUDNN_STATUS_BAD_PARAM;
  } catch (const cudnnStatus_t& status) {
    return status;
  }
}

size_t element_bytes(cudnnBackendAttributeType_t type) {
  const bool is_wide =
      type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  return type == CUDNN_TYPE_BOOLEAN ? 1 : is_wide ? 8 : 4;
}

template <class T>
Descriptor::Attribute make_attribute(const std::vector<T>& values) {
  const auto* bytes = reinterpret_cast<const std::byte*>(values.data());
  return {{bytes, bytes + values.size() * sizeof(T)}};
}

std::shared_ptr<const Descriptor> make_configuration(const Descriptor& heuristics, int64_t index) {
  const Engine& chosen = engines()[index];
  const Descriptor engine{
      CUDNN_BACKEND_ENGINE_DESCRIPTOR,
      true,
      {{CUDNN_ATTR_ENGINE_OPERATION_GRAPH, heuristics.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)},
       {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, make_attribute(std::vector{index})},
       {CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, make_attribute(chosen.numerical_notes)},
       {CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, make_attribute(chosen.behavior_notes)}}};
  Descriptor configuration{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true};
  configuration.attributes[CUDNN_ATTR_ENGINECFG_ENGINE].parts = {
      std::make_shared<Descriptor>(engine)};
  return std::make_shared<Descriptor>(configuration);
}

void finalize_heuristics(Descriptor& heuristics) {
  const ConvGraph graph(heuristics.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
                                        CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR));
  ++number("CUDNN_QUERIES");
  if (const int64_t status = number("CUDNN_HEURISTICS_STATUS"); status != 0) {
    throw static_cast<cudnnStatus_t>(status);
  }
  const bool is_last_resort = heuristics.one<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) ==
                              CUDNN_HEUR_MODE_FALLBACK;
  auto& results = heuristics.attributes[CUDNN_ATTR_ENGINEHEUR_RESULTS].parts;
  if (number("CUDNN_DECLINES") < (is_last_resort ? 3 : graph.bias ? 1 : 2)) {
    const int64_t count = std::ssize(engines());
    for (int64_t index = is_last_resort ? count - 1 : 0; index < count; ++index) {
      if (!graph.bias || number("CUDNN_FUSES_SLOWLY") == 0 ||
          !engines()[index].has_tensor_cores()) {
        results.push_back(make_configuration(heuristics, index));
      }
    }
  }
}

const Descriptor& engine_of(const Descriptor& plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
      .part(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
}

const Engine& properties_of(const Descriptor& plan) {
  return engines().at(engine_of(plan).one<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
}

void finalize_plan(Descriptor& plan) {
  context_of(plan.one<void*>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
  expect(forbid_in_capture("making a plan") == cudaSuccess, "no capture");
  if (!properties_of(plan).can_be_planned) {
    throw CUDNN_STATUS_NOT_SUPPORTED;
  }
  plan.attributes[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] =
      make_attribute(std::vector{properties_of(plan).workspace_bytes});
  ++number("CUDNN_PLANS");
}

struct Block {
  const void* address;
  int64_t bytes;

  bool overlaps(const Block& other) const {
    const auto distance =
        reinterpret_cast<intptr_t>(other.address) - reinterpret_cast<intptr_t>(address);
    return distance < bytes && -distance < other.bytes;
  }
};

Addresses read_addresses(const Descriptor& pack, const ConvGraph& graph, const Block& workspace) {
  const auto ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  const std::vector<TensorView> tensors = graph.tensors();
  expect(ids.size() == tensors.size() && pointers.size() == ids.size(), "each real tensor once");
  Addresses addresses;
  for (size_t i = 0; i < ids.size(); ++i) {
    addresses[ids[i]] = pointers[i];
  }
  const Block output{addresses[graph.output.id], graph.output.bytes()};
  for (const TensorView& tensor : tensors) {
    const Block block{addresses[tensor.id], tensor.bytes()};
    expect(is_device_memory(block.address, block.bytes), "each tensor in the GPU's memory");
    expect(reinterpret_cast<uintptr_t>(block.address) % tensor.alignment == 0,
           "the alignment that was promised");
    expect(!block.overlaps(workspace) && (tensor == graph.output || !block.overlaps(output)),
           "an output and a workspace that overlap nothing");
  }
  return addresses;
}

void execute(const cudnnContext& context, const Object& plan, const Descriptor& pack) {
  expect(plan.is_final && pack.is_final, "a plan and a variant pack that are finalised");
  expect(plan.one<void*>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) == &context, "the plan's own handle");
  const Engine& engine = properties_of(plan);
  const ConvGraph graph(engine_of(plan).part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH,
                                             CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR));
  void* workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const int64_t bytes = engine.workspace_bytes;
  expect(bytes == 0 || is_device_memory(workspace, bytes), "the workspace in the GPU's memory");
  const Addresses addresses = read_addresses(pack, graph, {workspace, bytes});
  if (!engine.can_run) {
    throw CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM;
  }
  const Flaws flaws{engine.has_tensor_cores(), number("CUDNN_DROPS_NAN") != 0,
                    number("CUDNN_DROPS_INFINITY") != 0, engine.is_right ? 0.0F : 1.0F};
  ++number("LAUNCHES");
  ++number("CUDNN_RUNS");
  const auto work = [=, lifetime = std::weak_ptr(plan.lifetime)] {
    if (lifetime.expired()) {
      complain("cudnnBackendExecute", "the plan was destroyed before its work was done");
    }
    std::fill_n(static_cast<uint8_t*>(workspace), bytes, UINT8_MAX);
    graph.compute(addresses, flaws);
  };
  if (enqueue(context.stream, work) != cudaSuccess) {
    throw CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  }
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return number("CUDNN_VERSION", CUDNN_VERSION); }
size_t cudnnGetCudartVersion() { return number("CUDNN_CUDA_VERSION", CUDART_VERSION); }
void cudnnGetLastErrorString(char* message, size_t /*max_size*/) { message[0] = 0; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  thread_local std::string name;
  name = "cudnnStatus " + std::to_string(status);
  return name.c_str();
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return guarded("cudnnCreate", [&] {
    expect(current_device() >= 0 && cudaDeviceSynchronize() == cudaSuccess,
           "a chosen GPU and no capture");
    *handle = new cudnnContext{current_device()};
    living().insert(*handle);
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return guarded("cudnnDestroy", [&] {
    living().erase(&context_of(handle));
    delete handle;
    expect(cudaDeviceSynchronize() == cudaSuccess, "no capture");
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return guarded("cudnnSetStream", [&] { context_of(handle).stream = stream; });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  return guarded("cudnnBackendCreateDescriptor", [&] {
    *descriptor = new Object{{type}};
    living().insert(*descriptor);
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return guarded("cudnnBackendDestroyDescriptor", [&] {
    const std::unique_ptr<Object> object(&object_at(descriptor));
    number("CUDNN_PLANS") -= object->has(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) ? 1 : 0;
    living().erase(descriptor);
  });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Descriptor::Name name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  return guarded("cudnnBackendSetAttribute", [&] {
    Object& object = object_at(descriptor);
    expect(!object.is_final && count > 0, "some elements, for a descriptor that is not finalised");
    Descriptor::Attribute& attribute = object.attributes[name] = {};
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      const auto* bytes = static_cast<const std::byte*>(elements);
      attribute.bytes.assign(bytes, bytes + count * element_bytes(type));
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      const Descriptor& part = object_at(static_cast<const cudnnBackendDescriptor_t*>(elements)[i]);
      expect(part.is_final, "a finalised descriptor as the value");
      attribute.parts.push_back(std::make_shared<Descriptor>(part));
    }
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Descriptor::Name name,
                                       cudnnBackendAttributeType_t type, int64_t most,
                                       int64_t* count, void* elements) {
  return guarded("cudnnBackendGetAttribute", [&] {
    expect(object_at(descriptor).is_final, "a finalised descriptor");
    const Descriptor::Attribute& attribute = object_at(descriptor).at(name);
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      *count = std::min<int64_t>(most, attribute.bytes.size() / element_bytes(type));
      std::copy_n(attribute.bytes.data(), *count * element_bytes(type),
                  static_cast<std::byte*>(elements));
      return;
    }
    // Like the real one, it first promises more than it then gives.
    *count =
        most == 0 ? std::ssize(attribute.parts) + 1 : std::min(most, std::ssize(attribute.parts));
    for (int64_t i = 0; i < std::min(most, *count); ++i) {
      Descriptor& blank = object_at(static_cast<cudnnBackendDescriptor_t*>(elements)[i]);
      expect(blank.type == attribute.parts[i]->type, "a descriptor of another type to fill in");
      blank = *attribute.parts[i];
    }
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return guarded("cudnnBackendFinalize", [&] {
    Object& object = object_at(descriptor);
    expect(!object.is_final, "a descriptor that is not finalised yet");
    if (object.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
      context_of(object.one<void*>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
    } else if (object.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
      finalize_heuristics(object);
    } else if (object.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
      finalize_plan(object);
    }
    object.is_final = true;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  return guarded("cudnnBackendExecute",
                 [&] { execute(context_of(handle), object_at(plan), object_at(pack)); });
}

}  // extern "C"
}  // namespace tiercel::mock::cudnn
