/* The C API of AWS's DLR 1.10, served by Tiercel. docs/dlr.md has what differs.
 *
 * Every function takes a pointer to the handle, and returns 0, or -1 with a text from
 * DLRGetLastError. Strings that it returns belong to the model. One thread may use a model at a
 * time. Sizes count elements, and are -1 where only a run can tell. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DLR_MAJOR 1
#define DLR_MINOR 10
#define DLR_PATCH 1
#define DLR_DLL __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using,bugprone-macro-parentheses): this is C too. */
typedef void* DLRModelHandle;

typedef void* (*DLRMallocFunctionPtr)(size_t bytes);
typedef void (*DLRFreeFunctionPtr)(void* block);
typedef void* (*DLRMemalignFunctionPtr)(size_t alignment, size_t bytes);

typedef enum DLRModelElemType {
  HEXAGON_LIB,
  NEO_METADATA,
  TVM_GRAPH,
  TVM_LIB,
  TVM_PARAMS,
  RELAY_EXEC,
  TF2_SAVED_MODEL
} DLRModelElemType;

/* A part of a TVM artifact. A path wins over data, and TVM_LIB must be a path. */
typedef struct ModelElem {
  DLRModelElemType type;
  const char* path;
  const void* data;
  size_t data_size;
} DLRModelElem;
/* NOLINTEND(modernize-use-using,bugprone-macro-parentheses) */

/* `path` is a compiled folder, an ONNX file, a TVM folder, or several paths joined by ':'. A TVM
 * folder holds machine code, which this runs. `dev_type` is 1 for the CPU and 2 for a CUDA GPU. */
DLR_DLL int CreateDLRModel(DLRModelHandle* handle, const char* path, int dev_type, int dev_id);
DLR_DLL int CreateDLRModelFromModelElem(DLRModelHandle* handle, const DLRModelElem* elements,
                                        size_t count, int dev_type, int dev_id);
/* Each model's outputs are the next one's inputs, by position. */
DLR_DLL int CreateDLRPipeline(DLRModelHandle* handle, int count, const char** paths, int dev_type,
                              int dev_id);
/* Also sets the handle to NULL. */
DLR_DLL int DeleteDLRModel(DLRModelHandle* handle);
DLR_DLL int RunDLRModel(DLRModelHandle* handle);

DLR_DLL int GetDLRNumInputs(DLRModelHandle* handle, int* count);
DLR_DLL int GetDLRNumWeights(DLRModelHandle* handle, int* count);
DLR_DLL int GetDLRNumOutputs(DLRModelHandle* handle, int* count);

DLR_DLL int GetDLRInputName(DLRModelHandle* handle, int index, const char** name);
DLR_DLL int GetDLRWeightName(DLRModelHandle* handle, int index, const char** name);
/* Types read like "float32". */
DLR_DLL int GetDLRInputType(DLRModelHandle* handle, int index, const char** type);
DLR_DLL int GetDLROutputType(DLRModelHandle* handle, int index, const char** type);
DLR_DLL int GetDLRInputSizeDim(DLRModelHandle* handle, int index, int64_t* size, int* dim);
DLR_DLL int GetDLROutputSizeDim(DLRModelHandle* handle, int index, int64_t* size, int* dim);
DLR_DLL int GetDLRInputShape(DLRModelHandle* handle, int index, int64_t* shape);
DLR_DLL int GetDLROutputShape(DLRModelHandle* handle, int index, int64_t* shape);

/* The names of outputs come from the metadata. */
DLR_DLL int GetDLRHasMetadata(DLRModelHandle* handle, bool* has_metadata);
DLR_DLL int GetDLROutputName(DLRModelHandle* handle, int index, const char** name);
DLR_DLL int GetDLROutputIndex(DLRModelHandle* handle, const char* name, int* index);

/* Copies an input or a weight, which then stays for later runs. Where its shape is fixed, only the
 * number of elements must agree. */
DLR_DLL int SetDLRInput(DLRModelHandle* handle, const char* name, const int64_t* shape,
                        const void* data, int dim);
DLR_DLL int GetDLRInput(DLRModelHandle* handle, const char* name, void* data);
DLR_DLL int GetDLROutput(DLRModelHandle* handle, int index, void* data);
DLR_DLL int GetDLROutputByName(DLRModelHandle* handle, const char* name, void* data);
/* Lends the output's memory, which the next run overwrites, or frees if the shape changes. */
DLR_DLL int GetDLROutputPtr(DLRModelHandle* handle, int index, const void** data);

/* These take a DLTensor, and the two that set an input ignore an unknown name. Without a copy, the
 * tensor needs the exact shape and an alignment of 128 bytes, and must outlive the runs. */
DLR_DLL int SetDLRInputTensor(DLRModelHandle* handle, const char* name, void* tensor);
DLR_DLL int SetDLRInputTensorZeroCopy(DLRModelHandle* handle, const char* name, void* tensor);
DLR_DLL int GetDLROutputTensor(DLRModelHandle* handle, int index, void* tensor);
/* Gives a DLManagedTensor, which keeps the output's memory until its deleter is called. */
DLR_DLL int GetDLROutputManagedTensorPtr(DLRModelHandle* handle, int index, const void** tensor);

/* The calling thread's last failure. */
DLR_DLL const char* DLRGetLastError(void);
/* "tvm", as DLR calls the back end that behaves like this, or "pipeline". */
DLR_DLL int GetDLRBackend(DLRModelHandle* handle, const char** name);
/* That of DLR's API. */
DLR_DLL int GetDLRVersion(const char** version);
/* Returns the device type that the metadata names, or -1. */
DLR_DLL int GetDLRDeviceType(const char* path);

/* 0 means all usable cores. */
DLR_DLL int SetDLRNumThreads(DLRModelHandle* handle, int threads);
/* Does nothing: threads are never pinned. */
DLR_DLL int UseDLRCPUAffinity(DLRModelHandle* handle, int use);

/* For the tensors of models that are made afterwards. It takes Free and one of the other two. */
DLR_DLL int SetDLRCustomAllocatorMalloc(DLRMallocFunctionPtr function);
DLR_DLL int SetDLRCustomAllocatorFree(DLRFreeFunctionPtr function);
DLR_DLL int SetDLRCustomAllocatorMemalign(DLRMemalignFunctionPtr function);

/* DLR itself lacks these two. The first is GetDLRDeviceType for a loaded model's metadata, and the
 * second is GetDLROutputManagedTensorPtr for an input or a weight. */
DLR_DLL int TiercelGetDLRDeviceType(DLRModelHandle* handle, int* dev_type);
DLR_DLL int TiercelGetDLRInputTensor(DLRModelHandle* handle, const char* name, const void** tensor);

#ifdef __cplusplus
}
#endif
