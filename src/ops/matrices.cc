// Operators on the diagonals of matrices: Trilu, EyeLike and Det.
#include <cmath>
#include <cstring>

#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_trilu(ShapeContext& context) {
  context.require_rank_at_least(0, 2);
  if (context.has(1)) {
    context.require_index_type(1);
    context.require_one_element(1);
  }
  context.output().shape = context.shape(0);
}

void run_trilu(KernelContext& context) {
  const Operand& input = context.input(0);
  const int64_t rows = input.shape[input.shape.size() - 2];
  const int64_t columns = input.shape.back();
  const int64_t diagonal =
      std::clamp(context.has(1) ? context.values<int64_t>(1)[0] : 0, -rows, columns);
  const bool upper = context.attributes.flag("upper", true);
  const int64_t bytes = element_size(input.dtype);
  context.pool.run_ranges(input.size() / columns, columns, [&](Range range, int) {
    for (int64_t row = range.begin; row < range.end; ++row) {
      const int64_t edge = std::clamp<int64_t>(row % rows + diagonal + (upper ? 0 : 1), 0, columns);
      const Range kept = upper ? Range{edge, columns} : Range{0, edge};
      const Range cleared = upper ? Range{0, edge} : Range{edge, columns};
      std::byte* target = context.output().at(row * columns);
      std::memcpy(target + kept.begin * bytes, input.at(row * columns + kept.begin),
                  kept.size() * bytes);
      std::memset(target + cleared.begin * bytes, 0, cleared.size() * bytes);
    }
  });
}

void infer_eye_like(ShapeContext& context) {
  const auto dtype = static_cast<DType>(
      context.attributes.integer("dtype", static_cast<int64_t>(context.dtype(0))));
  require(is_float(dtype) || dtype == DType::kBool || (is_integer(dtype) && !is_packed(dtype)),
          "expected a dtype of floats, integers or bool, found {}", dtype);
  const std::optional<Dims>& shape = context.type(0).shape;
  require(!shape || shape->size() == 2, "expected a matrix, found {}", context.type(0));
  context.output() = Type::tensor(dtype, shape ? *shape : context.late_dims(2));
}

void run_eye_like(KernelContext& context) {
  const Operand& output = context.output();
  const int64_t rows = output.shape[0];
  const int64_t columns = output.shape[1];
  const int64_t diagonal = std::clamp(context.attributes.integer("k", 0), -rows, columns);
  const float one = 1;
  std::memset(output.data, 0, output.byte_size());
  const int64_t end = std::min(rows, columns - diagonal);
  for (int64_t row = std::max<int64_t>(-diagonal, 0); row < end; ++row) {
    convert(DType::kFloat32, &one, output.dtype, output.at(row * columns + row + diagonal), 1);
  }
}

void infer_det(ShapeContext& context) {
  context.require_float(0);
  context.require_rank_at_least(0, 2);
  const Dims& shape = context.shape(0);
  require(may_equal(shape[shape.size() - 2], shape.back()),
          "expected square matrices, found the shape {}", shape);
  context.output().shape = Dims::from(shape.slice(0, shape.size() - 2));
}

/// The row from `column` on with the largest magnitude in that column, or with NaN.
int64_t find_pivot(const double* matrix, int64_t order, int64_t column) {
  int64_t pivot = column;
  for (int64_t row = column + 1; row < order; ++row) {
    const double value = matrix[row * order + column];
    if (std::isnan(value) || std::fabs(value) > std::fabs(matrix[pivot * order + column])) {
      pivot = row;
    }
  }
  return pivot;
}

/// Gaussian elimination in place. The product of the pivots keeps its exponent apart, since a part
/// of it may overflow where the whole does not.
double determinant(double* matrix, int64_t order) {
  double fraction = 1;
  int64_t exponent = 0;
  for (int64_t column = 0; column < order; ++column) {
    double* top = matrix + column * order;
    if (double* pivot = matrix + find_pivot(matrix, order, column) * order; pivot != top) {
      std::swap_ranges(top + column, top + order, pivot + column);
      fraction = -fraction;
    }
    if (top[column] == 0) {
      return std::fabs(fraction) * 0;  // NaN stays.
    }
    int shift = 0;
    fraction = std::frexp(fraction * top[column], &shift);
    exponent += std::isfinite(fraction) ? shift : 0;
    for (int64_t row = column + 1; row < order; ++row) {
      double* below = matrix + row * order;
      const double factor = below[column] / top[column];
      for (int64_t i = column + 1; i < order; ++i) {
        below[i] -= factor * top[i];
      }
    }
  }
  return std::scalbln(fraction, exponent);
}

void run_det(KernelContext& context) {
  const Operand& input = context.input(0);
  const int64_t order = input.shape.back();
  const int64_t area = order * order;
  const int64_t count = context.output().size();
  ThreadPool& pool = count > 1 ? context.pool : ThreadPool::serial();
  const int64_t room = round_up(area, kAlignment / sizeof(double));
  auto* copies = context.scratch<double>(room * pool.size());
  auto* result = context.stage<double>();
  pool.run_ranges(count, area * (order / 3 + 4) + 1, [&](Range range, int thread) {
    double* matrix = copies + thread * room;
    for (int64_t i = range.begin; i < range.end; ++i) {
      convert(input.dtype, input.at(i * area), DType::kFloat64, matrix, area);
      result[i] = determinant(matrix, order);
    }
  });
  context.commit(result);
}

constexpr auto kOps = std::to_array<OpDef>({
    {"Det", {1, 1}, infer_det, run_det},
    {"EyeLike", {1, 1}, infer_eye_like, run_eye_like, kAnyRank | kExactTypes},
    {"Trilu", {1, 2}, infer_trilu, run_trilu, kAnyElements, 1},
});

}  // namespace

std::span<const OpDef> matrix_ops() { return kOps; }

}  // namespace tiercel
