#include "mock_cuda/cublas_problem.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "tensor/convert.h"

namespace tiercel::mock::cublas {
namespace {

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

}  // namespace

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

}  // namespace tiercel::mock::cublas
