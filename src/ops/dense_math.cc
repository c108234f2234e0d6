#include "ops/dense_math.h"

#include <algorithm>
#include <cmath>

#include "ops/activation.h"

namespace tiercel {
namespace {

void multiply_row(const Product<double>& product, int64_t row) {
  double* sums = product.output + row * product.output_stride;
  for (int64_t column = 0; column < product.columns; ++column) {
    const double bias = product.bias != nullptr ? product.bias[column] : 0;
    sums[column] =
        bias +
        (product.addend != nullptr ? product.addend[row * product.addend_stride + column] : 0);
  }
  for (int64_t k = 0; k < product.depth; ++k) {
    const double factor = product.left[row * product.left_stride + k];
    const double* weights = product.packed + k * product.columns;
    for (int64_t column = 0; column < product.columns; ++column) {
      sums[column] += factor * weights[column];
    }
  }
}

/// A packed matrix is a dense one of [depth, columns].
class PortableMath final : public DenseMath<double> {
 public:
  int64_t packed_size(int64_t depth, int64_t columns) const override {
    return checked_multiply(depth, columns);
  }

  void pack(const RightMatrix<double>& matrix, double* packed) const override {
    for (int64_t k = 0; k < matrix.depth; ++k) {
      for (int64_t column = 0; column < matrix.columns; ++column) {
        *packed++ = matrix.data[k * matrix.depth_stride + column * matrix.column_stride];
      }
    }
  }

  void multiply(ThreadPool& pool, const Product<double>& product) const override {
    pool.run_ranges(product.rows, product.depth * product.columns, [&](Range rows, int) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        multiply_row(product, row);
      }
    });
  }

  void activate(const Activation& activation, const double* input, double* output,
                int64_t count) const override {
    std::transform(input, input + count, output,
                   [&](double x) { return tiercel::activate(activation, x); });
  }

  void softmax(double* row, int64_t length) const override {
    const double largest = *std::max_element(row, row + length);
    double sum = 0;
    for (int64_t i = 0; i < length; ++i) {
      row[i] = std::exp(row[i] - largest);
      sum += row[i];
    }
    for (int64_t i = 0; i < length; ++i) {
      row[i] /= sum;
    }
  }
};

}  // namespace

const DenseMath<double>& portable_math() {
  static const PortableMath math;
  return math;
}

}  // namespace tiercel
