// The types that cross ONNX Runtime's C interface, under its names. Clients are built with
// Microsoft's headers, so nothing here is installed, and only the layouts and numbers matter.
#pragma once

#include <cstddef>
#include <cstdint>

// Handles. Clients never look inside them.
struct OrtArenaCfg;
struct OrtCompileApi;
struct OrtCUDAProviderOptionsV2;
struct OrtEnv;
struct OrtEpApi;
struct OrtInteropApi;
struct OrtIoBinding;
struct OrtKeyValuePairs;
struct OrtMapTypeInfo;
struct OrtMemoryInfo;
struct OrtModelEditorApi;
struct OrtModelMetadata;
struct OrtOptionalTypeInfo;
struct OrtPrepackedWeightsContainer;
struct OrtRunOptions;
struct OrtSequenceTypeInfo;
struct OrtSession;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtSyncStream;
struct OrtTensorTypeAndShapeInfo;
struct OrtThreadingOptions;
struct OrtTypeInfo;
struct OrtValue;

enum class OrtErrorCode {
  kOk = 0,
  kFail = 1,
  kInvalidArgument = 2,
  kNoSuchFile = 3,
  kRuntimeException = 6,
  kInvalidProtobuf = 7,
  kNotImplemented = 9,
  kInvalidGraph = 10,
  kLoadCancelled = 12,
};

/// The numbers of tiercel::DType, but for the last three: see `to_dtype`.
enum class ONNXTensorElementDataType { kUndefined = 0, kUint2 = 24, kInt2 = 25, kFloat8E8M0 = 26 };

enum class ONNXType { kUnknown, kTensor, kSequence, kMap, kOpaque, kSparseTensor, kOptional };
enum class OrtLoggingLevel { kVerbose, kInfo, kWarning, kError, kFatal };
enum class GraphOptimizationLevel { kNone, kBasic, kExtended, kLayout, kAll = 99 };
enum class OrtAllocatorType { kDevice, kArena };
enum class OrtMemType { kCpuInput = -2, kCpuOutput = -1, kDefault = 0 };
enum class OrtDeviceMemoryType { kDefault = 0, kHostAccessible = 5 };
enum class OrtMemoryInfoDeviceType { kCpu, kGpu };

using OrtLoggingFunction = void (*)(void* parameter, OrtLoggingLevel severity, const char* category,
                                    const char* log_id, const char* location, const char* message);
using RunAsyncCallbackFn = void (*)(void* user_data, OrtValue** outputs, size_t count,
                                    OrtStatus* status);

/// Clients call ours, and implement their own. Theirs may end after `Info`.
struct OrtAllocator {
  uint32_t version;
  void* (*Alloc)(OrtAllocator* self, size_t bytes);
  void (*Free)(OrtAllocator* self, void* block);
  const OrtMemoryInfo* (*Info)(const OrtAllocator* self);
  void* (*Reserve)(OrtAllocator* self, size_t bytes);
  OrtStatus* (*GetStats)(const OrtAllocator* self, OrtKeyValuePairs** out);
  void* (*AllocOnStream)(OrtAllocator* self, size_t bytes, OrtSyncStream* stream);
};

/// As far as we read it.
struct OrtCUDAProviderOptions {
  int device_id;
  int cudnn_conv_algo_search;
  size_t gpu_mem_limit;
  int arena_extend_strategy;
  int do_copy_in_default_stream;
  int has_user_compute_stream;
  void* user_compute_stream;
};

/// As far as we read it.
struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t logging_severity_level;
  const char* log_id;
  OrtLoggingFunction custom_logging_function;
  void* custom_logging_param;
  const OrtThreadingOptions* threading_options;
};
