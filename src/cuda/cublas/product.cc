// cuBLASLt's matrices are column-major, so it sees ours transposed and is asked for the transposed
// result: its A is our right matrix, its B our left one, and its bias runs along our columns.
#include "cuda/cublas/product.h"

#include <cmath>
#include <numeric>
#include <unordered_map>

#include "tensor/convert.h"

namespace tiercel::cuda {
namespace {

/// The cache is emptied beyond this, so that ever new sizes do not make it grow without end.
constexpr size_t kMostCachedProducts = 4096;

struct RequestHash {
  size_t operator()(const ProductRequest& request) const {
    const ProductShape& shape = request.shape;
    size_t hash = 0;
    for (const int64_t size : {shape.rows, shape.depth, shape.columns, shape.count}) {
      hash = hash * 1000003 + static_cast<size_t>(size);
    }
    return hash;
  }
};

using ProductCache = std::unordered_map<ProductRequest, std::shared_ptr<Product>, RequestHash>;

// Each attribute has a type of its own, which callers name so that no conversion can change it.
template <class T>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name,
         std::type_identity_t<T> value) {
  check(cublasLtMatmulDescSetAttribute(operation, name, static_cast<const void*>(&value),
                                       sizeof(value)),
        "cublasLtMatmulDescSetAttribute");
}

template <class T>
void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name,
         std::type_identity_t<T> value) {
  check(cublasLtMatrixLayoutSetAttribute(layout, name, &value, sizeof(value)),
        "cublasLtMatrixLayoutSetAttribute");
}

template <class T>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name,
         std::type_identity_t<T> value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof(value)),
        "cublasLtMatmulPreferenceSetAttribute");
}

int64_t right_row_length(const ProductShape& shape) {
  return shape.transposes_right ? shape.depth : shape.columns;
}

auto make_preference(const ProductShape& shape, int architecture) {
  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference), "cublasLtMatmulPreferenceCreate");
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owned(preference);
  // These are the sizes that NVIDIA recommends. Only what the algorithm needs is allocated.
  set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                uint64_t{architecture >= 90 ? 32U : 4U} << 20U);
  // The other schemes round each part of a sum that is split to the result's type.
  set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  const auto align = [&](cublasLtMatmulPreferenceAttributes_t name, int64_t row_length) {
    const int64_t bytes =
        std::gcd(int64_t{kDeviceAlignment}, row_length * element_size(shape.dtype));
    set<uint32_t>(preference, name, static_cast<uint32_t>(bytes));
  };
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, right_row_length(shape));
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, shape.depth);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, shape.columns);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, shape.columns);
  return owned;
}

/// Whether the library has only said no, and has queued nothing.
bool is_refusal(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
         status == CUBLAS_STATUS_ARCH_MISMATCH;
}

cublasLtEpilogue_t epilogue_of(const Fusion& fusion) {
  if (fusion.relu) {
    return CUBLASLT_EPILOGUE_RELU_BIAS;
  }
  return fusion.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

}  // namespace

std::shared_ptr<Product> Product::find(CudaStream& stream, const ProductRequest& request,
                                       const ProductOperands& operands) {
  auto& cache = stream.resource<ProductCache>();
  if (const auto found = cache.find(request); found != cache.end()) {
    return found->second;
  }
  if (cache.size() >= kMostCachedProducts) {
    cache.clear();
  }
  return cache.emplace(request, std::make_shared<Product>(stream, request, operands)).first->second;
}

Product::Product(CudaStream& stream, const ProductRequest& request, const ProductOperands& operands)
    : request_(request), architecture_(stream.context().architecture) {
  if (request.shape.depth == 0) {
    return;
  }
  handle_ = cublas_handle(stream.context());
  describe();
  fusion_ = request.fusion;
  if (!find_algorithm(operands.bias) || (fusion_.relu && !passes_nan(stream, operands))) {
    settle_for_less(operands.bias);
  }
}

void Product::describe() {
  const ProductShape& shape = request_.shape;
  const bool is_half = shape.dtype == DType::kFloat16;
  const cublasComputeType_t compute =
      request_.allow_tf32 && !is_half ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t operation = nullptr;
  check(cublasLtMatmulDescCreate(&operation, compute, CUDA_R_32F), "cublasLtMatmulDescCreate");
  operation_.reset(operation);
  set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA,
               shape.transposes_right ? CUBLAS_OP_T : CUBLAS_OP_N);

  const auto make_layout = [&](int64_t rows, int64_t row_length, int64_t stride) {
    cublasLtMatrixLayout_t layout = nullptr;
    check(cublasLtMatrixLayoutCreate(&layout, is_half ? CUDA_R_16F : CUDA_R_32F, row_length, rows,
                                     row_length),
          "cublasLtMatrixLayoutCreate");
    Layout owned(layout);
    if (shape.count > 1) {
      set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(shape.count));
      set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
    }
    return owned;
  };
  left_ = make_layout(shape.rows, shape.depth, shape.left_stride);
  right_ = make_layout(shape.transposes_right ? shape.columns : shape.depth,
                       right_row_length(shape), shape.right_stride);
  result_ = make_layout(shape.rows, shape.columns, shape.result_stride);
}

bool Product::find_algorithm(const void* bias) {
  set<uint32_t>(operation_.get(), CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(fusion_));
  // The heuristic reads the bias's alignment off its address.
  set<const void*>(operation_.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                   fusion_.bias ? bias : nullptr);
  const auto preference = make_preference(request_.shape, architecture_);
  cublasLtMatmulHeuristicResult_t found{};
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_, operation_.get(), right_.get(), left_.get(), result_.get(), result_.get(),
      preference.get(), 1, &found, &count);
  algorithm_.reset();
  if (!is_refusal(status)) {
    check(status, "cublasLtMatmulAlgoGetHeuristic");
    if (count > 0 && found.state == CUBLAS_STATUS_SUCCESS) {
      algorithm_ = found;
    }
  }
  return algorithm_.has_value();
}

// The ReLU goes first, since it must come after all the rest.
void Product::settle_for_less(const void* bias) {
  while (fusion_ != Fusion{}) {
    fusion_ = fusion_.relu ? Fusion{fusion_.addend, fusion_.bias} : Fusion{};
    if (find_algorithm(bias)) {
      return;
    }
  }
  algorithm_.reset();
}

// Our Relu passes NaN on, and cuBLASLt does not say whether its own does. So the chosen algorithm
// is tried with a bias of NaN, which in both types is all bits set.
bool Product::passes_nan(CudaStream& stream, ProductOperands operands) {
  const DType dtype = request_.shape.dtype;
  const std::vector<uint8_t> not_numbers(request_.shape.columns * element_size(dtype), 0xFF);
  std::byte* bias = stream.scratch(std::ssize(not_numbers));
  stream.upload(bias, not_numbers.data(), std::ssize(not_numbers));
  operands.bias = bias;
  if (!try_queue(stream.queue(), operands, stream.scratch(workspace_bytes()))) {
    return true;  // The ReLU has been given up already.
  }
  uint32_t first = 0;
  stream.download(&first, operands.matrices.result, element_size(dtype));
  stream.synchronize();
  return std::isnan(element_as<float>(dtype, &first));
}

int64_t Product::workspace_bytes() const {
  constexpr int64_t kUnit = 256;
  return algorithm_ ? round_up(static_cast<int64_t>(algorithm_->workspaceSize) + 1, kUnit) : kUnit;
}

bool Product::try_queue(const Queue& queue, const ProductOperands& operands, void* workspace) {
  const Matrices& matrices = operands.matrices;
  if (!algorithm_) {
    launch_plain_product(queue, request_.shape, matrices);
    return true;
  }
  if (fusion_.bias) {
    set<const void*>(operation_.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias);
  }
  const float alpha = 1;
  const float beta = fusion_.addend ? 1 : 0;
  const cublasStatus_t status = cublasLtMatmul(
      handle_, operation_.get(), &alpha, matrices.right, right_.get(), matrices.left, left_.get(),
      &beta, fusion_.addend ? operands.addend : matrices.result, result_.get(), matrices.result,
      result_.get(), &algorithm_->algo, workspace, workspace_bytes(), queue.stream);
  if (is_refusal(status)) {
    settle_for_less(operands.bias);
    return false;
  }
  check(status, "cublasLtMatmul");
  return true;
}

}  // namespace tiercel::cuda
