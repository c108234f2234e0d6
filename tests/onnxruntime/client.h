// What the tests of a program for ONNX Runtime share. They run in the folder of their models.
#pragma once

#include <gmock/gmock.h>
#include <onnxruntime_cxx_api.h>

#include <functional>
#include <string>
#include <vector>

namespace client {

using Floats = std::vector<float>;
using Shape = std::vector<int64_t>;
using Names = std::vector<const char*>;

inline const OrtApi& api() { return Ort::GetApi(); }

inline Ort::MemoryInfo cpu() {
  return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
}

template <class T>
Ort::Value view(std::vector<T>& elements, const Shape& shape) {
  return Ort::Value::CreateTensor(cpu(), elements.data(), elements.size(), shape.data(),
                                  shape.size());
}

template <class T>
Ort::Value tensor(const std::vector<T>& elements, const Shape& shape) {
  Ort::Value value =
      Ort::Value::CreateTensor<T>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::copy(elements.begin(), elements.end(), value.GetTensorMutableData<T>());
  return value;
}

inline Ort::Value strings(const Names& texts) {
  const Shape shape = {static_cast<int64_t>(texts.size())};
  Ort::Value value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  value.FillStringTensor(texts.data(), texts.size());
  return value;
}

template <class T = float>
std::vector<T> elements(const Ort::Value& value) {
  const T* first = value.GetTensorData<T>();
  return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

template <class... Values>
std::vector<Ort::Value> list(Values... values) {
  std::vector<Ort::Value> all;
  (all.push_back(std::move(values)), ...);
  return all;
}

inline std::vector<Ort::Value> run(Ort::Session& session, const Names& names,
                                   const std::vector<Ort::Value>& inputs, const Names& outputs,
                                   const Ort::RunOptions& options = Ort::RunOptions(nullptr)) {
  return session.Run(options, names.data(), inputs.data(), inputs.size(), outputs.data(),
                     outputs.size());
}

/// "CODE: message" of what `action` throws, or "none".
inline std::string failure(const std::function<void()>& action) {
  try {
    action();
  } catch (const Ort::Exception& error) {
    return std::to_string(error.GetOrtErrorCode()) + ": " + error.what();
  }
  return "none";
}

inline auto has_code(int code, const std::string& words = "") {
  return testing::AllOf(testing::StartsWith(std::to_string(code) + ": "),
                        testing::HasSubstr(words));
}

/// A program's own allocator, which counts its blocks.
struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{} {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator* self, size_t bytes) {
      ++static_cast<CountingAllocator*>(self)->blocks;
      return std::malloc(bytes);
    };
    Free = [](OrtAllocator* self, void* block) {
      --static_cast<CountingAllocator*>(self)->blocks;
      std::free(block);
    };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const CountingAllocator*>(self)->memory;
    };
  }

  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  int blocks = 0;
};

class Client : public testing::Test {
 protected:
  Client() { env.DisableTelemetryEvents(); }

  Ort::Session open(const char* path, const Ort::SessionOptions& options = {}) {
    return {env, path, options};
  }

  Ort::Env env{ORT_LOGGING_LEVEL_FATAL, "client"};
  Ort::AllocatorWithDefaultOptions allocator;
  Floats six = {1, 2, 3, 4, 5, 6};
  /// What mul.onnx, Y = X * W, makes of `six`.
  const Floats squares = {1, 4, 9, 16, 25, 36};
};

}  // namespace client
