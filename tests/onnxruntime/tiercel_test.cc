// What holds for our library alone: its table against Microsoft's header, and its GPU.
#include <future>

#include "tests/onnxruntime/client.h"

// The header marks results that must be used, which is no part of a signature.
#pragma GCC diagnostic ignored "-Wignored-attributes"

namespace ours {
#include "compat/onnxruntime/abi.h"
}

namespace client {
namespace {

using OnlyTiercel = Client;
using OnlyTiercelGpu = Client;

// Each slot of our list lies where the header has it, and has its signature.
#define SLOTS_END_AT_1_24
#define CALL(name, ...) k##name,
#define PLAIN(name, ...) k##name,
#define ACCEPT(name) k##name,
#define REFUSE(name) k##name,
#define ZERO(name) k##name,
enum SlotIndex {
#include "compat/onnxruntime/slots.inc"
  kSlotCount
};
static_assert(sizeof(OrtApi) == kSlotCount * sizeof(void*));

template <class Result, class... Parameters>
Result result_of(Result (*)(Parameters...));

template <class Slot, class Result, class... Parameters>
constexpr bool kIs = std::is_convertible_v<Slot, Result (*)(Parameters...)>;

#define PLACED(name) static_assert(offsetof(OrtApi, name) == k##name * sizeof(void*), #name);
#define GIVES_STATUS(name) std::is_same_v<decltype(result_of(OrtApi::name)), OrtStatus*>
#define PLAIN(name, ...) \
  PLACED(name) static_assert(kIs<decltype(OrtApi::name), __VA_ARGS__>, #name);
#define CALL(name, ...) PLAIN(name, OrtStatus*, __VA_ARGS__)
#define ACCEPT(name) PLACED(name) static_assert(GIVES_STATUS(name), #name);
#define REFUSE(name) ACCEPT(name)
#define ZERO(name) PLACED(name) static_assert(!GIVES_STATUS(name), #name);
#include "compat/onnxruntime/slots.inc"

template <class Ours, class Theirs>
constexpr bool same(Ours ours, Theirs theirs) {
  return sizeof(Ours) == sizeof(Theirs) && static_cast<int>(ours) == static_cast<int>(theirs);
}

// The other numbers show in the tests that both libraries pass.
static_assert(same(ours::ONNXTensorElementDataType::kUint2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2));
static_assert(same(ours::ONNXTensorElementDataType::kInt2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2));
static_assert(same(ours::OrtErrorCode::kNotImplemented, ORT_NOT_IMPLEMENTED));
static_assert(same(ours::ONNXType::kSparseTensor, ONNX_TYPE_SPARSETENSOR));
static_assert(same(ours::GraphOptimizationLevel::kLayout, ORT_ENABLE_LAYOUT));
static_assert(same(ours::OrtLoggingLevel::kFatal, ORT_LOGGING_LEVEL_FATAL));
static_assert(same(ours::OrtMemType::kCpuInput, OrtMemTypeCPUInput));
static_assert(same(ours::OrtDeviceMemoryType::kHostAccessible,
                   OrtDeviceMemoryType_HOST_ACCESSIBLE));
static_assert(sizeof(ours::OrtAllocator) == sizeof(OrtAllocator));
static_assert(offsetof(ours::OrtCUDAProviderOptions, user_compute_stream) ==
              offsetof(OrtCUDAProviderOptions, user_compute_stream));
static_assert(offsetof(ours::OrtEnvCreationOptions, threading_options) ==
              offsetof(OrtEnvCreationOptions, threading_options));

using Slot = OrtStatus* (*)();

std::string failure_of(const void* table, size_t slot) {
  return failure([&] { Ort::ThrowOnError(static_cast<const Slot*>(table)[slot]()); });
}

TEST_F(OnlyTiercel, NamesEachSlotThatItRefuses) {
#define CALL(name, ...)
#define PLAIN(name, ...)
#define ACCEPT(name)
#define REFUSE(name) {k##name, #name},
#define ZERO(name)
  const std::vector<std::pair<size_t, std::string>> refused = {
#include "compat/onnxruntime/slots.inc"
  };
  for (const auto& [slot, name] : refused) {
    EXPECT_EQ(failure_of(&api(), slot), "9: " + name + " is not implemented by Tiercel");
  }
}

TEST_F(OnlyTiercel, HasNoNullSlotForAnyRelease) {
  EXPECT_THAT(Ort::GetBuildInfoString(), testing::StartsWith("Tiercel"));
  EXPECT_EQ(OrtGetApiBase()->GetApi(1), &api());
  EXPECT_EQ(OrtGetApiBase()->GetApi(60), &api());
  for (const void* table : std::array<const void*, 2>{&api(), api().GetCompileApi()}) {
    const auto* slots = static_cast<const Slot*>(table);
    EXPECT_EQ(std::count(slots, slots + 1024, nullptr), 0);
    EXPECT_THAT(failure_of(table, 1023), has_code(9));
  }
}

TEST_F(OnlyTiercel, RefusesANullPointerByTheFunctionsName) {
  size_t count = 0;
  EXPECT_THAT(failure([&] { Ort::ThrowOnError(api().SessionGetInputCount(nullptr, &count)); }),
              has_code(2, "SessionGetInputCount"));
}

TEST_F(OnlyTiercel, KeepsTwoBitTypesApart) {
  for (const auto type :
       {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2}) {
    const Ort::Value value = Ort::Value::CreateTensor(allocator, Shape{8}.data(), 1, type);
    EXPECT_EQ(value.GetTensorTypeAndShapeInfo().GetElementType(), type);
    EXPECT_EQ(value.GetTensorSizeInBytes(), 2);
  }
}

TEST_F(OnlyTiercel, LetsACallbackReleaseItsSession) {
  struct Job {
    Ort::Session session;
    std::promise<void> submitted = {};
    std::promise<void> released = {};
  } job{open("mul.onnx")};
  const auto callback = [](void* data, OrtValue** /*outputs*/, size_t /*count*/, OrtStatus*) {
    Job& own = *static_cast<Job*>(data);
    own.submitted.get_future().wait();
    own.session = Ort::Session(nullptr);
    own.released.set_value();
  };
  const Ort::Value x = view(six, {3, 2});
  Ort::Value y(nullptr);
  job.session.RunAsync(Ort::RunOptions(), Names{"X"}.data(), &x, 1, Names{"Y"}.data(), &y, 1,
                       callback, &job);
  job.submitted.set_value();
  job.released.get_future().wait();
  EXPECT_EQ(elements(y), squares);
}

TEST_F(OnlyTiercel, RefusesAGpuThatIsNotThereWhenItIsAppended) {
  Ort::SessionOptions options;
  OrtCUDAProviderOptions cuda;
  cuda.device_id = 99;
  EXPECT_THAT(failure([&] { options.AppendExecutionProvider_CUDA(cuda); }), has_code(1, "cuda:99"));
  Ort::Session session = open("mul.onnx", options);
  EXPECT_EQ(elements(run(session, {"X"}, list(view(six, {3, 2})), {"Y"})[0]), squares);
}

TEST_F(OnlyTiercelGpu, KeepsBoundValuesOnTheDevice) {
  EXPECT_EQ(Ort::GetAvailableProviders().front(), "CUDAExecutionProvider");
  Ort::CUDAProviderOptions cuda;
  cuda.Update({{"device_id", "0"}, {"cudnn_conv_algo_search", "HEURISTIC"}});
  Ort::SessionOptions options;
  options.AppendExecutionProvider_CUDA_V2(*cuda).AddConfigEntry("session.disable_cpu_ep_fallback",
                                                                "1");
  Ort::Session session = open("mul.onnx", options);
  const Ort::MemoryInfo gpu("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  Ort::Allocator on_gpu(session, gpu);
  Ort::MemoryAllocation block = on_gpu.GetAllocation(sizeof(float) * 6);

  Ort::IoBinding binding(session);
  binding.BindInput("X", view(six, {3, 2}));
  binding.BindOutput("Y", gpu);
  session.Run(Ort::RunOptions(), binding);
  EXPECT_EQ(binding.GetOutputValues()[0].GetTensorMemoryInfo().GetAllocatorName(), "Cuda");
  binding.BindInput("X", binding.GetOutputValues()[0]);
  binding.BindOutput("Y", Ort::Value::CreateTensor(gpu, static_cast<float*>(block.get()), 6,
                                                   Shape{3, 2}.data(), 2));
  session.Run(Ort::RunOptions(), binding);
  const auto results = run(session, {"X"}, binding.GetOutputValues(), {"Y"});
  EXPECT_THAT(elements(results[0]), testing::ElementsAre(1, 16, 81, 256, 625, 1296));
}

}  // namespace
}  // namespace client
