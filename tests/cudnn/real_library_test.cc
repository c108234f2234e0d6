// The real cuDNN must accept our descriptors and have a plan for them. There is no GPU to make a
// handle for, so the linker sends three calls here, where a description of one takes its place.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "cuda/cudnn/installation.h"
#include "cuda/cudnn/plan.h"

extern "C" decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;

namespace tiercel::cuda::cudnn {
namespace {

constexpr std::string_view kHopper = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0,
  "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132,
  "warpSize": 32, "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64],
  "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxCtasPerSM": 32, "regsPerBlock": 65536,
  "maxRegistersPerSM": 65536, "maxSharedMemoryPerBlock": 49152,
  "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "l2CacheSize": 52428800, "totalGlobalMem": 85000000000, "smClockRateKHz": 1980000,
  "memClockRateKHz": 2619000})";

cudnnStatus_t describe_gpu(cudnnBackendDescriptor_t descriptor, Descriptor::Name name) {
  static const Descriptor gpu = [] {
    Descriptor properties(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    check(
        __real_cudnnBackendSetAttribute(properties.get(), CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                        CUDNN_TYPE_CHAR, kHopper.size() + 1, kHopper.data()),
        "cudnnBackendSetAttribute");
    properties.finalize();
    return properties;
  }();
  cudnnBackendDescriptor_t value = gpu.get();
  return __real_cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                         static_cast<const void*>(&value));
}

struct Layer {
  int64_t inputs;
  int64_t outputs;
  /// Of the forward convolution, along each spatial axis.
  WindowAxis axis;
  int64_t groups = 1;
  int rank = 2;
};

const std::array<Layer, 9> kLayers{{
    {4, 64, {.input = 224, .output = 112, .kernel = 7, .stride = 2, .pad_begin = 3}},
    {64, 64, {.input = 56, .output = 56, .kernel = 3, .pad_begin = 1}},
    {256, 512, {.input = 56, .output = 28, .stride = 2}},
    {512, 32, {}},
    {32, 32, {.input = 20, .output = 10, .kernel = 3, .stride = 2}},
    {32, 32, {.input = 20, .output = 19, .kernel = 2, .pad_begin = 0}},
    {16, 24, {.input = 33, .output = 33, .kernel = 3, .dilation = 6, .pad_begin = 6}},
    {128, 128, {.input = 28, .output = 28, .kernel = 3, .pad_begin = 1}, 32},
    {16, 16, {.input = 12, .output = 12, .kernel = 3, .pad_begin = 1}, 1, 3},
}};

ConvProblem make_problem(Layer layer, DType dtype, WindowKind kind) {
  ConvProblem problem{.dtype = dtype,
                      .kind = kind,
                      .image = {1, layer.inputs},
                      .filter = {layer.outputs, layer.inputs / layer.groups},
                      .output = {1, layer.outputs}};
  if (kind == WindowKind::kTransposed) {
    std::swap(problem.image, problem.output);
    std::swap(layer.axis.input, layer.axis.output);
  }
  for (int axis = 0; axis < layer.rank; ++axis) {
    EXPECT_TRUE(problem.add_axis(layer.axis));
  }
  return problem;
}

bool has_plan(const ConvProblem& problem) {
  const auto bind_addresses = [](const Plan& plan) {
    alignas(16) std::array<std::byte, 96> memory{};
    std::byte* first = memory.data();
    // The addend may be the image itself.
    plan.execute(nullptr, {first, first + 16, first + 32, first, first + 64,
                           plan.workspace_bytes() > 0 ? first + 80 : nullptr});
    return true;
  };
  return find_plan(nullptr, problem, bind_addresses) != nullptr;
}

class RealCudnn : public testing::TestWithParam<DType> {};

TEST_P(RealCudnn, HasPlansForBothKinds) {
  for (size_t i = 0; i < kLayers.size(); ++i) {
    for (const WindowKind kind : {WindowKind::kForward, WindowKind::kTransposed}) {
      EXPECT_TRUE(has_plan(make_problem(kLayers[i], GetParam(), kind))) << "layer " << i;
    }
  }
}

TEST_P(RealCudnn, HasCompiledEnginesForEachFusion) {
  for (size_t i = 0; i < kLayers.size(); ++i) {
    ConvProblem problem = make_problem(kLayers[i], GetParam(), WindowKind::kForward);
    for (int form = 0; form < 4; ++form) {
      problem.fusion = {.has_bias = true, .has_addend = form % 2 == 1, .has_relu = form >= 2};
      EXPECT_TRUE(has_plan(problem)) << "layer " << i << ", form " << form;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, RealCudnn, testing::Values(DType::kFloat16, DType::kFloat32));

TEST(Installation, ThisOneIsWhole) { EXPECT_NO_THROW(check_cudnn()); }

void exit_after_check() {
  try {
    check_cudnn();
  } catch (const Error& error) {
    std::fputs(error.what(), stderr);
  }
  std::_Exit(0);
}

// In this style the child is a new program, which loads its libraries from the scratch folder.
TEST(InstallationDeathTest, NamesAPartThatCannotBeLoaded) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  Dl_info found{};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(&cudnnGetVersion), &found), 0);
  const std::filesystem::path folder = testing::TempDir() + fmt::format("cudnn{}", getpid());
  const bool is_parent =
      !std::string_view(found.dli_fname).starts_with(testing::TempDir() + "cudnn");
  const char* inherited = std::getenv("LD_LIBRARY_PATH");
  const std::string old_path = inherited != nullptr ? inherited : "";
  if (is_parent) {
    create_directory(folder);
    std::filesystem::create_symlink(found.dli_fname, folder / "libcudnn.so.9");
    std::ofstream(folder / "libcudnn_graph.so.9") << "cut short";
    setenv("LD_LIBRARY_PATH", (folder.string() + ":" + old_path).c_str(), 1);
  }
  EXPECT_EXIT(exit_after_check(), testing::ExitedWithCode(0),
              "is not whole: libcudnn_graph.so.9 cannot be loaded");
  setenv("LD_LIBRARY_PATH", old_path.c_str(), 1);
  remove_all(folder);
}

}  // namespace

extern "C" {

cudnnStatus_t __wrap_cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                              Descriptor::Name name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void* elements) {
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) {
    return CUDNN_STATUS_SUCCESS;
  }
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    return describe_gpu(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE) {
    EXPECT_EQ(describe_gpu(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP), CUDNN_STATUS_SUCCESS);
  }
  return __real_cudnnBackendSetAttribute(descriptor, name, type, count, elements);
}

cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t /*handle*/, cudaStream_t /*stream*/) {
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t /*handle*/,
                                         cudnnBackendDescriptor_t /*plan*/,
                                         cudnnBackendDescriptor_t /*pack*/) {
  return CUDNN_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace tiercel::cuda::cudnn
