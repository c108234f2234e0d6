// DLR's model class, as a thin layer over the C API. It needs C++17.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "dlr.h"
#include "dlr_common.h"

namespace dlr {

/// Each method is the function of "dlr.h" that has DLR in its name, and throws dmlc::Error.
class TVMModel {
 public:
  /// `files` are from FindFiles.
  TVMModel(const std::vector<std::string>& files, const DLDevice& device) {
    std::string path;
    for (const std::string& file : files) {
      path += (path.empty() ? "" : ":") + file;
    }
    Check(CreateDLRModel(&handle_, path.c_str(), device.device_type, device.device_id));
  }

  TVMModel(const std::vector<DLRModelElem>& elements, const DLDevice& device) {
    Check(CreateDLRModelFromModelElem(&handle_, elements.data(), elements.size(),
                                      device.device_type, device.device_id));
  }

  TVMModel(const TVMModel&) = delete;
  TVMModel& operator=(const TVMModel&) = delete;
  ~TVMModel() { DeleteDLRModel(&handle_); }

  void Run() { Check(RunDLRModel(&handle_)); }

  int GetNumInputs() const { return Ask<int>(GetDLRNumInputs); }
  int GetNumWeights() const { return Ask<int>(GetDLRNumWeights); }
  int GetNumOutputs() const { return Ask<int>(GetDLRNumOutputs); }

  const char* GetInputName(int index) const { return Ask<const char*>(GetDLRInputName, index); }
  const char* GetWeightName(int index) const { return Ask<const char*>(GetDLRWeightName, index); }
  const char* GetInputType(int index) const { return Ask<const char*>(GetDLRInputType, index); }
  const char* GetOutputType(int index) const { return Ask<const char*>(GetDLROutputType, index); }

  std::vector<std::string> GetWeightNames() const {
    std::vector<std::string> names(GetNumWeights());
    for (size_t index = 0; index < names.size(); ++index) {
      names[index] = GetWeightName(static_cast<int>(index));
    }
    return names;
  }

  void GetInputSizeDim(int index, int64_t* size, int* dim) const {
    Check(GetDLRInputSizeDim(&handle_, index, size, dim));
  }

  int64_t GetInputSize(int index) const {
    int64_t size = 0;
    int dim = 0;
    GetInputSizeDim(index, &size, &dim);
    return size;
  }

  int GetInputDim(int index) const {
    int64_t size = 0;
    return Ask<int>(GetDLRInputSizeDim, index, &size);
  }

  void GetInputShape(int index, int64_t* shape) const {
    Check(GetDLRInputShape(&handle_, index, shape));
  }

  const std::vector<int64_t>& GetInputShape(int index) const {
    std::vector<int64_t>& shape = input_shapes_[index];
    shape.resize(GetInputDim(index));
    GetInputShape(index, shape.data());
    return shape;
  }

  void GetOutputSizeDim(int index, int64_t* size, int* dim) const {
    Check(GetDLROutputSizeDim(&handle_, index, size, dim));
  }

  void GetOutputShape(int index, int64_t* shape) const {
    Check(GetDLROutputShape(&handle_, index, shape));
  }

  bool HasMetadata() const { return Ask<bool>(GetDLRHasMetadata); }
  const char* GetOutputName(int index) const { return Ask<const char*>(GetDLROutputName, index); }
  int GetOutputIndex(const char* name) const { return Ask<int>(GetDLROutputIndex, name); }

  DLDeviceType GetDeviceTypeFromMetadata() const {
    return static_cast<DLDeviceType>(Ask<int>(TiercelGetDLRDeviceType));
  }

  void SetInput(const char* name, const int64_t* shape, const void* data, int dim) {
    Check(SetDLRInput(&handle_, name, shape, data, dim));
  }

  void GetInput(const char* name, void* data) const { Check(GetDLRInput(&handle_, name, data)); }
  void GetOutput(int index, void* data) const { Check(GetDLROutput(&handle_, index, data)); }
  const void* GetOutputPtr(int index) const { return Ask<const void*>(GetDLROutputPtr, index); }

  void GetOutputByName(const char* name, void* data) const {
    Check(GetDLROutputByName(&handle_, name, data));
  }

  void SetInputTensor(const char* name, DLTensor* tensor) {
    Check(SetDLRInputTensor(&handle_, name, tensor));
  }

  void SetInputTensorZeroCopy(const char* name, DLTensor* tensor) {
    Check(SetDLRInputTensorZeroCopy(&handle_, name, tensor));
  }

  void GetOutputTensor(int index, DLTensor* tensor) const {
    Check(GetDLROutputTensor(&handle_, index, tensor));
  }

  void GetOutputManagedTensorPtr(int index, const DLManagedTensor** tensor) const {
    *tensor =
        static_cast<const DLManagedTensor*>(Ask<const void*>(GetDLROutputManagedTensorPtr, index));
  }

  void GetInputTensor(const char* name, const DLManagedTensor** tensor) const {
    *tensor = static_cast<const DLManagedTensor*>(Ask<const void*>(TiercelGetDLRInputTensor, name));
  }

  const char* GetBackend() const { return Ask<const char*>(GetDLRBackend); }
  void SetNumThreads(int threads) { Check(SetDLRNumThreads(&handle_, threads)); }
  void UseCPUAffinity(bool use) { Check(UseDLRCPUAffinity(&handle_, use ? 1 : 0)); }

 private:
  static void Check(int status) {
    if (status != 0) {
      throw dmlc::Error(DLRGetLastError());
    }
  }

  /// For a function whose last argument receives the answer.
  template <class Answer, class Function, class... Arguments>
  Answer Ask(Function function, Arguments... arguments) const {
    Answer answer{};
    Check(function(&handle_, arguments..., &answer));
    return answer;
  }

  mutable DLRModelHandle handle_ = nullptr;
  mutable std::map<int, std::vector<int64_t>> input_shapes_;
};

}  // namespace dlr
