// Solve, which skl2onnx writes for Gaussian processes: the X for which A X = Y.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_solve(ShapeContext& context) {
  context.require_float(0);
  context.require_like_first(1);
  const Dims& a = context.shape(0);
  const Dims& y = context.shape(1);
  require(a.size() == 2 && may_equal(a[0], a[1]), "expected a square matrix, found {}", a);
  require((y.size() == 1 || y.size() == 2) && may_equal(y[0], a[0]),
          "expected a vector or a matrix of {} rows, found {}", a[0], y);
  context.output().shape = y;
}

/// The rows of [A | Y].
struct Equations {
  double* data;
  int64_t count;
  int64_t width;

  double* row(int64_t index) const { return data + index * width; }

  /// Subtracts the multiple of row `pivot` that clears that column of row `index`.
  void eliminate(int64_t pivot, int64_t index, int64_t first_column) const {
    const double factor = row(index)[pivot];
    for (int64_t column = first_column; factor != 0 && column < width; ++column) {
      row(index)[column] -= factor * row(pivot)[column];
    }
  }

  /// Gaussian elimination with partial pivoting, which leaves X in the place of Y.
  void solve() const {
    for (int64_t pivot = 0; pivot < count; ++pivot) {
      int64_t best = pivot;
      for (int64_t index = pivot + 1; index < count; ++index) {
        best = std::abs(row(index)[pivot]) > std::abs(row(best)[pivot]) ? index : best;
      }
      const double divisor = row(best)[pivot];
      require(divisor != 0, "expected an invertible matrix, found a singular one");
      for (int64_t column = pivot; column < width; ++column) {
        row(pivot)[column] = std::exchange(row(best)[column], row(pivot)[column]) / divisor;
      }
      for (int64_t index = pivot + 1; index < count; ++index) {
        eliminate(pivot, index, pivot + 1);
      }
    }
    for (int64_t pivot = count - 1; pivot > 0; --pivot) {
      for (int64_t index = 0; index < pivot; ++index) {
        eliminate(pivot, index, count);
      }
    }
  }
};

void run_solve(KernelContext& context) {
  const int64_t count = context.input(0).shape[0];
  const int64_t columns = context.output().size() / count;
  const int64_t width = count + columns;
  const bool transposed = context.attributes.flag("transposed");
  const auto* a = context.read<double>(0);
  const auto* y = context.read<double>(1);
  const Equations equations{context.scratch<double>(count * width), count, width};
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < count; ++j) {
      equations.row(i)[j] = transposed ? a[j * count + i] : a[i * count + j];
    }
    std::copy_n(y + i * columns, columns, equations.row(i) + count);
  }
  equations.solve();
  auto* x = context.stage<double>();
  for (int64_t i = 0; i < count; ++i) {
    std::copy_n(equations.row(i) + count, columns, x + i * columns);
  }
  context.commit(x);
}

constexpr auto kOps = std::to_array<OpDef>({
    {"com.microsoft.Solve", {2, 2}, infer_solve, run_solve},
});

}  // namespace

std::span<const OpDef> solve_ops() { return kOps; }

}  // namespace tiercel
