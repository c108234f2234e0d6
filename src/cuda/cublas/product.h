// A batch of matrix products with the descriptors and the algorithm that cuBLASLt needs for it.
#pragma once

#include <memory>
#include <optional>

#include "cuda/cublas/library.h"
#include "cuda/kernels/product.h"
#include "cuda/stream.h"

namespace tiercel::cuda {

/// The most products in one call. Some of cuBLASLt's kernels spend an axis of the grid on them.
inline constexpr int64_t kMaxProducts = 65535;

/// The fastest float16 kernels need rows of a multiple of this many elements.
inline constexpr int64_t kFastRowUnit = 8;

/// What is done on the side: result = relu(product + addend + bias).
struct Fusion {
  bool addend = false;
  bool bias = false;
  /// Only with a bias.
  bool relu = false;

  bool operator==(const Fusion&) const = default;
};

struct ProductRequest {
  ProductShape shape;
  Fusion fusion;
  bool allow_tf32;

  bool operator==(const ProductRequest&) const = default;
};

/// All have the product's element type. A matrix starts at a multiple of 16 bytes, or a whole
/// number of rows after one. The result overlaps nothing else.
struct ProductOperands {
  Matrices matrices;
  /// One for each column, aligned to 256 bytes.
  const void* bias = nullptr;
  /// Laid out as the result is.
  const void* addend = nullptr;
};

/// Belongs to one stream.
class Product {
 public:
  /// The stream's product for `request`. Making one runs it on `operands` and waits if it has a
  /// ReLU, to see what that does with NaN.
  static std::shared_ptr<Product> find(CudaStream& stream, const ProductRequest& request,
                                       const ProductOperands& operands);

  Product(CudaStream& stream, const ProductRequest& request, const ProductOperands& operands);

  /// The part of the requested fusion that is done. The rest is the caller's, in the same order.
  const Fusion& fusion() const { return fusion_; }

  int64_t workspace_bytes() const;

  /// False if cuBLASLt refused the algorithm that it had offered. The product has then settled for
  /// less, and the caller starts again.
  bool try_queue(const Queue& queue, const ProductOperands& operands, void* workspace);

 private:
  using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  void describe();
  bool find_algorithm(const void* bias);
  void settle_for_less(const void* bias);
  bool passes_nan(CudaStream& stream, ProductOperands operands);

  ProductRequest request_;
  cublasLtHandle_t handle_ = nullptr;
  int architecture_;
  Fusion fusion_;
  Operation operation_;
  Layout left_;
  Layout right_;
  Layout result_;
  /// Without one, our own kernel does the work.
  std::optional<cublasLtMatmulHeuristicResult_t> algorithm_;
};

}  // namespace tiercel::cuda
