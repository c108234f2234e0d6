// What TVM's kernels ask of the program that runs them: threads, scratch memory and sorting.
#pragma once

#include <dlpack/dlpack.h>

#include <span>
#include <string_view>

#include "base/thread_pool.h"

namespace tiercel::dlr {

union TvmValue {
  int64_t integer;
  double real;
  void* handle;
  const char* text;
};

/// The type codes of arguments.
enum TvmCode { kTvmInteger = 0, kTvmNull = 4, kTvmTensor = 7, kTvmText = 11, kTvmArray = 13 };

using TvmKernel = int (*)(TvmValue* arguments, int* codes, int count, TvmValue* result,
                          int* result_code, void* resource);

struct TvmArguments {
  std::span<TvmValue> values;
  std::span<int> codes;
};

/// A library has a pointer variable for each service that it uses.
struct TvmService {
  const char* variable;
  void* function;
};

/// With a barrier, the tasks of a launch must all run at once, which a pool does not promise.
std::span<const TvmService> tvm_services(bool uses_barriers);

inline constexpr const char* kBarrierVariable = "__TVMBackendParallelBarrier";

/// Throws with the kernel's message if it fails.
void call_kernel(TvmKernel kernel, TvmArguments arguments, ThreadPool& pool);

/// One of TVM's "tvm.contrib.sort" functions, which detection models call.
struct OutsideFunction {
  std::string_view name;
  void (*call)(TvmArguments);
};

/// Null if there is none.
const OutsideFunction* find_outside_function(std::string_view name);

}  // namespace tiercel::dlr
