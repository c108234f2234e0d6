// cuBLASLt: products are computed from the very descriptors, after checking what it documents.
//
// Settings: CUBLAS_VERSION; CUBLAS_DECLINES, for which the heuristic finds nothing, and
// CUBLAS_REFUSES, for which the product then fails (1 with an epilogue, 2 always); and
// CUBLAS_RELU_KEEPS_NAN. Counters: CUBLAS_SEARCHES, CUBLAS_PRODUCTS and CUBLAS_FAST_PRODUCTS, whose
// rows are all aligned to 16 bytes.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "mock_cuda/mock.h"
#include "tensor/convert.h"

namespace tiercel::mock {
namespace {

struct Operation {
  cublasComputeType_t compute;
  int32_t transpose_a = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;

  bool has(cublasLtEpilogue_t part) const { return (epilogue & part) != 0; }
};

/// Column-major, which is the default order.
struct Layout {
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int32_t count = 1;
  int64_t stride = 0;

  bool operator==(const Layout&) const = default;
  int64_t bytes(int64_t elements) const { return elements * (dtype == DType::kFloat16 ? 2 : 4); }
  int64_t extent() const { return bytes((count - 1) * stride + (columns - 1) * leading + rows); }
};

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

/// D = epilogue(alpha * op(A) * B + beta * C). The arrays are in the order A, B, C, D.
struct Problem {
  Operation operation;
  std::array<Layout, 4> layouts;
  std::array<const void*, 4> addresses = {};
  float alpha = 1;
  float beta = 0;
  bool relu_keeps_nan = false;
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

/// One matrix of the batch, with `rows` as its leading dimension.
std::vector<float> read_matrix(const Problem& problem, size_t which, int64_t index) {
  const Layout& layout = problem.layouts[which];
  std::vector<float> values(layout.rows * layout.columns);
  for (int64_t column = 0; column < layout.columns; ++column) {
    convert(layout.dtype,
            static_cast<const std::byte*>(problem.addresses[which]) +
                layout.bytes(index * layout.stride + column * layout.leading),
            DType::kFloat32, &values[column * layout.rows], layout.rows);
  }
  if (which < 2 && problem.operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32) {
    for (float& value : values) {
      value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1FFFU);
    }
  }
  return values;
}

constexpr int64_t kPanelRows = 32;
using PanelColumn = std::array<float, kPanelRows>;

PanelColumn multiply_panel(const std::vector<PanelColumn>& panel, const float* column) {
  using Vector [[gnu::vector_size(16)]] = float;
  constexpr int64_t kVectors = sizeof(PanelColumn) / sizeof(Vector);
  Vector sums[kVectors] = {};
  for (size_t k = 0; k < panel.size(); ++k) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kVectors; ++i) {
      Vector factors;
      std::memcpy(&factors, &panel[k][i * kPanelRows / kVectors], sizeof(Vector));
      sums[i] += factors * column[k];
    }
  }
  return std::bit_cast<PanelColumn>(sums);
}

std::vector<float> multiply(const Problem& problem, int64_t index) {
  const std::vector<float> a = read_matrix(problem, 0, index);
  const std::vector<float> b = read_matrix(problem, 1, index);
  const bool transposes = problem.operation.transpose_a == CUBLAS_OP_T;
  const int64_t rows = problem.layouts[3].rows;
  const int64_t columns = problem.layouts[3].columns;
  const int64_t depth = problem.layouts[1].rows;
  std::vector<float> sums(rows * columns);
  std::vector<PanelColumn> panel(depth);
  for (int64_t first = 0; first < rows; first += kPanelRows) {
    const int64_t height = std::min(kPanelRows, rows - first);
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t i = 0; i < height; ++i) {
        panel[k][i] = a[transposes ? (first + i) * depth + k : k * rows + first + i];
      }
    }
    for (int64_t column = 0; column < columns; ++column) {
      std::copy_n(multiply_panel(panel, &b[column * depth]).begin(), height,
                  &sums[column * rows + first]);
    }
  }
  return sums;
}

void compute(const Problem& problem, int64_t index) {
  const Layout& d = problem.layouts[3];
  std::vector<float> sums = multiply(problem, index);
  const std::vector<float> c =
      problem.beta != 0 ? read_matrix(problem, 2, index) : std::vector<float>(sums.size());
  std::vector<float> bias(d.rows);
  if (problem.operation.has(CUBLASLT_EPILOGUE_BIAS)) {
    convert(d.dtype, problem.operation.bias, DType::kFloat32, bias.data(), d.rows);
  }
  const bool has_relu = problem.operation.has(CUBLASLT_EPILOGUE_RELU);
  auto* result = static_cast<std::byte*>(const_cast<void*>(problem.addresses[3]));
  for (int64_t column = 0; column < d.columns; ++column) {
    for (int64_t row = 0; row < d.rows; ++row) {
      float& sum = sums[column * d.rows + row];
      sum = problem.alpha * sum + problem.beta * c[column * d.rows + row] + bias[row];
      sum = has_relu && (problem.relu_keeps_nan ? sum < 0 : !(sum > 0)) ? 0 : sum;
    }
    convert(DType::kFloat32, &sums[column * d.rows], d.dtype,
            result + d.bytes(index * d.stride + column * d.leading), d.rows);
  }
}

}  // namespace
}  // namespace tiercel::mock

using namespace tiercel::mock;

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
