// The mock's GPUs, its settings and its errors.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "mock_cuda/mock.h"

namespace tiercel::mock {
namespace {

int device_count() { return static_cast<int>(number("DEVICES", 2)); }

// A context is its GPU's index plus one.
CUresult get_context(CUcontext* context) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  *context = reinterpret_cast<CUcontext>(static_cast<intptr_t>(current_device()) + 1);
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  current_device() = static_cast<int>(reinterpret_cast<intptr_t>(context) - 1);
  return CUDA_SUCCESS;
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

int64_t& number(const std::string& name, int64_t initial) {
  static auto* const numbers = new std::map<std::string, int64_t>;
  const auto held = lock();
  const auto [entry, is_new] = numbers->try_emplace(name, initial);
  if (const char* text = is_new ? std::getenv(("TIERCEL_MOCK_" + name).c_str()) : nullptr) {
    entry->second = std::stoll(text);
  }
  return entry->second;
}

void complain(std::string_view call, std::string_view reason) {
  ++number("COMPLAINTS");
  const std::string line = "mock GPU: " + std::string(call) + ": " + std::string(reason) + "\n";
  std::fputs(line.c_str(), stderr);
}

int& current_device() {
  thread_local int index = -1;
  return index;
}

TIERCEL_MOCK_API int64_t tiercel_mock_get(const char* name) {
  const auto held = lock();
  return number(name);
}

TIERCEL_MOCK_API void tiercel_mock_set(const char* name, int64_t value) {
  const auto held = lock();
  number(name) = value;
}

TIERCEL_MOCK_API cudaError_t cudaDriverGetVersion(int* version) {
  *version = static_cast<int>(number("DRIVER", CUDART_VERSION));
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count();
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

TIERCEL_MOCK_API cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const auto architecture = static_cast<int>(number("ARCHITECTURE", 90));
  *properties = {};
  std::snprintf(properties->name, sizeof(properties->name), "Mock GPU");
  properties->major = architecture / 10;
  properties->minor = architecture % 10;
  properties->multiProcessorCount = 16;
  properties->totalGlobalMem = memory_limit();
  return device >= 0 && device < device_count() ? cudaSuccess : cudaErrorInvalidDevice;
}

TIERCEL_MOCK_API cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= device_count()) {
    return cudaErrorInvalidDevice;
  }
  current_device() = device;
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaGetDevice(int* device) {
  *device = std::max(current_device(), 0);
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaGetDriverEntryPointByVersion(
    const char* symbol, void** function, unsigned /*version*/, unsigned long long /*flags*/,
    cudaDriverEntryPointQueryResult* result) {
  const std::string_view name = symbol;
  *function = name == "cuCtxGetCurrent"   ? reinterpret_cast<void*>(get_context)
              : name == "cuCtxSetCurrent" ? reinterpret_cast<void*>(set_context)
                                          : nullptr;
  *result = *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaGetLastError() { return cudaSuccess; }

TIERCEL_MOCK_API const char* cudaGetErrorName(cudaError_t error) {
  thread_local std::string name;
  name = "cudaError " + std::to_string(error);
  return name.c_str();
}

TIERCEL_MOCK_API const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the mock refused the call";
}

}  // namespace tiercel::mock
