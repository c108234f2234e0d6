// The mock's cuBLASLt: handles, descriptors, and checks of all that the real one documents.
//
// Settings: CUBLAS_VERSION; CUBLAS_DECLINES, for which the heuristic finds nothing, and
// CUBLAS_REFUSES, for which the product then fails (1 with an epilogue, 2 always); and
// CUBLAS_RELU_KEEPS_NAN. Counters: CUBLAS_SEARCHES, CUBLAS_PRODUCTS and CUBLAS_FAST_PRODUCTS, whose
// rows are all aligned to 16 bytes.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "mock_cuda/cublas_problem.h"
#include "mock_cuda/mock.h"

namespace tiercel::mock::cublas {
namespace {

struct Preference {
  uint64_t workspace = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
};

/// It takes all that it is promised, so that a promise which is not kept shows.
struct Algorithm {
  std::array<uint32_t, 4> alignments;
  uint32_t epilogue;
  uint64_t workspace;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

struct Handle {
  int device;
};

template <class T, class Opaque>
T& inside(Opaque* handle) {
  return *reinterpret_cast<T*>(handle);
}

template <class Opaque, class T>
cublasStatus_t create(Opaque** handle, const T& contents) {
  *handle = reinterpret_cast<Opaque*>(new T(contents));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T, class Opaque>
cublasStatus_t destroy(Opaque* handle) {
  delete &inside<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t refuse(std::string_view reason) {
  complain("cuBLASLt", reason);
  return CUBLAS_STATUS_INVALID_VALUE;
}

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  if (value == nullptr || bytes != sizeof(T)) {
    return refuse("an attribute has the wrong size");
  }
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

Problem problem_of(cublasLtMatmulDesc_t operation, std::array<cublasLtMatrixLayout_t, 4> layouts) {
  Problem problem{inside<Operation>(operation), {}};
  std::transform(layouts.begin(), layouts.end(), problem.layouts.begin(),
                 [](cublasLtMatrixLayout_t layout) { return inside<Layout>(layout); });
  return problem;
}

/// Empty if nothing is wrong.
std::string_view fault_of_descriptors(cublasLtHandle_t handle, const Problem& problem) {
  const auto& [a, b, c, d] = problem.layouts;
  const Operation& operation = problem.operation;
  const bool transposes = operation.transpose_a == CUBLAS_OP_T;
  if (inside<Handle>(handle).device != current_device()) {
    return "the handle is another GPU's";
  }
  for (const Layout& layout : problem.layouts) {
    if (layout.rows < 1 || layout.columns < 1 || layout.leading < layout.rows ||
        std::max(layout.leading, layout.columns) > INT32_MAX || layout.stride < 0) {
      return "a matrix is empty, too large, or has too small a leading dimension";
    }
    if (layout.dtype != d.dtype || layout.count != d.count || d.count < 1 || d.count > 65535) {
      return "the matrices differ in type or number, or are too many";
    }
  }
  if ((transposes ? a.columns : a.rows) != d.rows || (transposes ? a.rows : a.columns) != b.rows ||
      b.columns != d.columns || c != d) {
    return "the sizes of the matrices do not fit";
  }
  if (d.count > 1 && d.stride < d.leading * d.columns) {
    return "the results overlap each other";
  }
  if (operation.compute != CUBLAS_COMPUTE_32F &&
      (operation.compute != CUBLAS_COMPUTE_32F_FAST_TF32 || d.dtype != DType::kFloat32)) {
    return "the compute type does not go with the matrices' type";
  }
  if (operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT &&
      (operation.epilogue & ~uint32_t{CUBLASLT_EPILOGUE_RELU_BIAS}) != 0) {
    return "the mock does not know this epilogue";
  }
  if (operation.has(CUBLASLT_EPILOGUE_BIAS) &&
      (!is_device_memory(operation.bias, d.bytes(d.rows)) ||
       reinterpret_cast<uintptr_t>(operation.bias) % 16 != 0)) {
    return "the bias is not aligned memory of the GPU";
  }
  return {};
}

std::string_view fault_of_addresses(const Problem& problem, const Algorithm& algorithm) {
  const auto start = [&](size_t i) { return reinterpret_cast<uintptr_t>(problem.addresses[i]); };
  const auto end = [&](size_t i) { return start(i) + problem.layouts[i].extent(); };
  for (size_t i = 0; i < 4; ++i) {
    if (!is_device_memory(problem.addresses[i], problem.layouts[i].extent())) {
      return "a matrix is not within the GPU's memory";
    }
    if (start(i) % algorithm.alignments[i] != 0) {
      return "a matrix is less aligned than the heuristic was told";
    }
    const bool is_in_place = i >= 2 && start(i) == start(3);
    if (!is_in_place && start(i) < end(3) && start(3) < end(i)) {
      return "the result overlaps an input";
    }
  }
  return algorithm.epilogue == problem.operation.epilogue ? "" : "the algorithm is for another job";
}

bool is_declined(const std::string& setting, const Operation& operation) {
  return number(setting) >= (operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT ? 2 : 1);
}

}  // namespace
}  // namespace tiercel::mock::cublas

using namespace tiercel::mock;
using namespace tiercel::mock::cublas;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-function-size)

size_t cublasLtGetVersion() {
  const auto held = lock();
  return number("CUBLAS_VERSION", CUBLAS_VERSION);
}

const char* cublasLtGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "CUBLAS_STATUS_INVALID_VALUE"
                                               : "CUBLAS_STATUS_EXECUTION_FAILED";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const auto held = lock();
  if (forbid_in_capture("cublasLtCreate") != cudaSuccess || current_device() < 0) {
    return refuse("a handle needs a current GPU that does not capture");
  }
  return create(handle, Handle{current_device()});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  const auto held = lock();
  return scale == CUDA_R_32F ? create(operation, Operation{compute})
                             : refuse("the mock knows only scales of float32");
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  const auto held = lock();
  switch (name) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return assign(inside<Operation>(operation).transpose_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return assign(inside<Operation>(operation).epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return assign(inside<Operation>(operation).bias, value, bytes);
    default:
      return refuse("the mock does not know this attribute of an operation");
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const auto held = lock();
  if (type != CUDA_R_16F && type != CUDA_R_32F) {
    return refuse("the mock knows only float16 and float32");
  }
  return create(layout,
                Layout{type == CUDA_R_16F ? tiercel::DType::kFloat16 : tiercel::DType::kFloat32,
                       static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  const auto held = lock();
  switch (name) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
      return assign(inside<Layout>(layout).count, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return assign(inside<Layout>(layout).stride, value, bytes);
    default:
      return refuse("the mock does not know this attribute of a layout");
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  const auto held = lock();
  auto& fields = inside<Preference>(preference);
  switch (name) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return assign(fields.workspace, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return assign(fields.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return assign(fields.alignments[name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value,
                    bytes);
    default:
      return refuse("the mock does not know this preference");
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  const auto held = lock();
  ++number("CUBLAS_SEARCHES");
  const Problem problem = problem_of(operation, {a, b, c, d});
  if (const std::string_view fault = fault_of_descriptors(handle, problem); !fault.empty()) {
    return refuse(fault);
  }
  const auto& wishes = inside<Preference>(preference);
  if (wanted < 1 || (wishes.reductions & ~uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}) != 0) {
    return refuse("no algorithm is wanted, or sums may be rounded on the way");
  }
  *count = is_declined("CUBLAS_DECLINES", problem.operation) ? 0 : 1;
  const Algorithm algorithm{wishes.alignments, problem.operation.epilogue,
                            std::min<uint64_t>(wishes.workspace, problem.layouts[1].rows * 8)};
  results[0] = {.workspaceSize = algorithm.workspace, .state = CUBLAS_STATUS_SUCCESS};
  std::memcpy(&results[0].algo, &algorithm, sizeof(algorithm));
  return *count == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const auto held = lock();
  Problem problem = problem_of(operation, {a_layout, b_layout, c_layout, d_layout});
  problem.addresses = {a, b, c, d};
  problem.alpha = *static_cast<const float*>(alpha);
  problem.beta = *static_cast<const float*>(beta);
  problem.relu_keeps_nan = number("CUBLAS_RELU_KEEPS_NAN") != 0;
  Algorithm algorithm{};
  std::memcpy(&algorithm, chosen, sizeof(algorithm));
  for (const std::string_view fault :
       {fault_of_descriptors(handle, problem), fault_of_addresses(problem, algorithm)}) {
    if (!fault.empty()) {
      return refuse(fault);
    }
  }
  if (workspace_bytes < algorithm.workspace || !is_device_memory(workspace, workspace_bytes) ||
      reinterpret_cast<uintptr_t>(workspace) % 256 != 0) {
    return refuse("the workspace is too small, or not aligned memory of the GPU");
  }
  if (is_declined("CUBLAS_REFUSES", problem.operation)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  ++number("CUBLAS_PRODUCTS");
  number("CUBLAS_FAST_PRODUCTS") += std::ranges::min(algorithm.alignments) >= 16 ? 1 : 0;
  const cudaError_t status = enqueue(stream, [problem, workspace, workspace_bytes] {
    std::memset(workspace, 0xFF, workspace_bytes);
    for (int64_t index = 0; index < problem.layouts[3].count; ++index) {
      compute(problem, index);
    }
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-function-size)
