// What a call to cuBLASLt means, as its descriptors say, computed on the CPU.
#pragma once

#include <cublasLt.h>

#include <array>
#include <cstdint>

#include "tiercel/dtype.h"

namespace tiercel::mock::cublas {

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

/// D = epilogue(alpha * op(A) * B + beta * C). The arrays are in the order A, B, C, D.
struct Problem {
  Operation operation;
  std::array<Layout, 4> layouts;
  std::array<const void*, 4> addresses = {};
  float alpha = 1;
  float beta = 0;
  bool relu_keeps_nan = false;
};

/// Writes one result of the batch, in the GPU's memory.
void compute(const Problem& problem, int64_t index);

}  // namespace tiercel::mock::cublas
