#include "ops/matmul.h"

#include "ops/activation.h"
#include "ops/loop_nest.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

// The sums of a block stay in the level 1 cache while the right-hand matrix goes by once.
constexpr int64_t kBlockRows = 16;
constexpr int64_t kBlockColumns = 128;

template <class T>
SmallVector<T> batch_axes(const SmallVector<T>& shape) {
  return SmallVector<T>::from(shape.slice(0, shape.size() - std::min<size_t>(shape.size(), 2)));
}

void infer_matmul(ShapeContext& context) {
  if (!context.attributes.flag(kNarrowWeights)) {
    context.require_like_first(1);
  }
  const bool transposed = context.attributes.flag(kTransposeB);
  context.require_rank_at_least(0, 1);
  context.require_rank_at_least(1, transposed ? 2 : 1);
  const Dims& a = context.shape(0);
  const Dims& b = context.shape(1);
  const Dim depth = b.size() == 1 || transposed ? b.back() : b[b.size() - 2];
  require(may_equal(a.back(), depth), "cannot multiply {} by {}{}", a,
          transposed ? "the transpose of " : "", b);
  Dims shape = broadcast_shapes(batch_axes(a), batch_axes(b));
  if (a.size() > 1) {
    shape.push_back(a[a.size() - 2]);
  }
  if (b.size() > 1) {
    shape.push_back(transposed ? b[b.size() - 2] : b.back());
  }
  context.require_shape(kMatMulAddend, shape);
  context.output().shape = shape;
}

/// `b` has its depth as rows. Each sum takes its terms in order, four to a load and a store.
template <class T>
void multiply_block(const MatMulShape& shape, const T* a, const T* b, T* result,
                    std::pair<Range, Range> block) {
  const auto [rows, columns] = block;
  const int64_t depth = shape.depth;
  const int64_t stride = shape.columns;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    std::fill_n(result + row * stride + columns.begin, columns.size(), T{0});
  }
  for (int64_t k = 0; k < depth;) {
    const int64_t steps = depth - k >= 4 ? 4 : 1;
    const T* line = b + k * stride;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      T* sums = result + row * stride;
      std::array<T, 4> x{};
      std::copy_n(a + row * depth + k, steps, x.begin());
      if (steps == 4) {
#ifndef __clang__
#pragma GCC ivdep
#endif
        for (int64_t i = columns.begin; i < columns.end; ++i) {
          sums[i] = sums[i] + x[0] * line[i] + x[1] * line[stride + i] +
                    x[2] * line[2 * stride + i] + x[3] * line[3 * stride + i];
        }
      } else {
        for (int64_t i = columns.begin; i < columns.end; ++i) {
          sums[i] += x[0] * line[i];
        }
      }
    }
    k += steps;
  }
}

template <class T>
void multiply(KernelContext& context, const MatMulShape& shape, const T* a, const T* b, T* result) {
  const int64_t size = shape.depth * shape.columns;
  if (shape.transpose_b && size > 0) {
    T* upright = context.scratch<T>(context.input(1).size());
    copy_strided(context.pool, dtype_of<T>(),
                 {context.input(1).size() / size, shape.depth, shape.columns},
                 {const_cast<T*>(b), {size, 1, shape.depth}}, {upright, {size, shape.columns, 1}});
    b = upright;
  }
  const int64_t row_blocks = ceil_div(shape.rows, kBlockRows);
  const int64_t column_blocks = ceil_div(shape.columns, kBlockColumns);
  const int64_t cost =
      std::min(shape.rows, kBlockRows) * std::min(shape.columns, kBlockColumns) * (shape.depth + 1);
  const auto run_blocks = [&](Range tasks, int) {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t index = task / row_blocks / column_blocks;
      const int64_t row = task % row_blocks * kBlockRows;
      const int64_t column = task / row_blocks % column_blocks * kBlockColumns;
      multiply_block(shape, a + shape.matrix_of(0, index) * shape.rows * shape.depth,
                     b + shape.matrix_of(1, index) * size,
                     result + index * shape.rows * shape.columns,
                     {{row, std::min(row + kBlockRows, shape.rows)},
                      {column, std::min(column + kBlockColumns, shape.columns)}});
    }
  };
  context.pool.run_ranges(element_count(shape.batch) * row_blocks * column_blocks, cost,
                          run_blocks);
}

/// Floats are summed in double, and integers in an unsigned type, which wraps.
template <class T>
void run_matmul_as(KernelContext& context) {
  const MatMulShape shape(context);
  T* result = context.stage<T>();
  multiply(context, shape, context.read<T>(0), context.read<T>(1), result);
  if constexpr (std::is_floating_point_v<T>) {
    finish_product(context, shape.columns, result);
  }
  context.commit(result);
}

void run_matmul(KernelContext& context) {
  const DType dtype = context.output().dtype;
  if (!is_integer(dtype)) {
    run_matmul_as<double>(context);
  } else if (bit_width(dtype) <= 32) {
    run_matmul_as<uint32_t>(context);
  } else {
    run_matmul_as<uint64_t>(context);
  }
}

constexpr std::array kOps{OpDef{"MatMul", {2, 2}, infer_matmul, run_matmul}};

}  // namespace

MatMulShape::MatMulShape(const KernelContext& context, size_t second)
    : transpose_b(context.attributes.flag(kTransposeB)) {
  const Sizes& a = context.input(0).shape;
  const Sizes& b = context.input(second).shape;
  rows = a.size() > 1 ? a[a.size() - 2] : 1;
  depth = a.back();
  columns = b.size() > 1 ? b[b.size() - (transpose_b ? 2 : 1)] : 1;
  const size_t rank = std::max(batch_axes(a).size(), batch_axes(b).size());
  batch = Sizes::from(context.output().shape.slice(0, rank));
  batch_strides = {Operand{.shape = batch_axes(a)}.broadcast_strides(rank),
                   Operand{.shape = batch_axes(b)}.broadcast_strides(rank)};
}

int64_t MatMulShape::matrix_of(size_t input, int64_t index) const {
  int64_t matrix = 0;
  for (size_t axis = batch.size(); axis-- > 0;) {
    matrix += index % batch[axis] * batch_strides[input][axis];
    index /= batch[axis];
  }
  return matrix;
}

void multiply_doubles(KernelContext& context, const MatMulShape& shape, const double* a,
                      const double* b, double* result) {
  multiply(context, shape, a, b, result);
}

void finish_product(const KernelContext& context, int64_t columns, double* result) {
  if (const auto* addend = context.read<double>(kMatMulAddend)) {
    std::transform(result, result + context.output().size(), addend, result, std::plus<>());
  }
  if (context.has(kMatMulBias) || context.attributes.has(kFusedActivation)) {
    const Activation activation = fused_activation(context.attributes);
    const auto* bias = context.read<double>(kMatMulBias);
    for (int64_t i = 0, count = context.output().size(); i < count; ++i) {
      result[i] = activate(activation, result[i] + (bias != nullptr ? bias[i % columns] : 0));
    }
  }
}

std::span<const OpDef> matmul_ops() { return kOps; }

}  // namespace tiercel
