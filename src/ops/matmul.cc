#include "ops/matmul.h"

#include "ops/activation.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

template <class T>
SmallVector<T> batch_axes(const SmallVector<T>& shape) {
  return SmallVector<T>::from(shape.slice(0, shape.size() - std::min<size_t>(shape.size(), 2)));
}

void infer_matmul(ShapeContext& context) {
  context.require_like_first(1);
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
  context.output().shape = shape;
}

/// Floats are summed in double, and integers in uint64, which wraps.
template <class T>
void multiply(KernelContext& context) {
  const MatMulShape shape(context);
  const Activation activation = fused_activation(context.attributes);
  const T* a = context.read<T>(0);
  const T* b = context.read<T>(1);
  const T* bias = context.read<T>(kMatMulBias);
  T* result = context.stage<T>();
  const int64_t depth_step = shape.transpose_b ? 1 : shape.columns;
  const int64_t column_step = shape.transpose_b ? shape.depth : 1;
  context.pool.run(element_count(shape.batch) * shape.rows, [&](int64_t task, int) {
    const int64_t index = task / shape.rows;
    const T* row = a + (shape.matrix_of(0, index) * shape.rows + task % shape.rows) * shape.depth;
    const T* matrix = b + shape.matrix_of(1, index) * shape.depth * shape.columns;
    T* sums = result + task * shape.columns;
    std::fill_n(sums, shape.columns, T{0});
    for (int64_t k = 0; k < shape.depth; ++k) {
      for (int64_t column = 0; column < shape.columns; ++column) {
        sums[column] += row[k] * matrix[k * depth_step + column * column_step];
      }
    }
    if constexpr (std::is_floating_point_v<T>) {
      for (int64_t column = 0; column < shape.columns; ++column) {
        sums[column] = activate(activation, sums[column] + (bias != nullptr ? bias[column] : 0));
      }
    }
  });
  context.commit(result);
}

void run_matmul(KernelContext& context) {
  is_float(context.output().dtype) ? multiply<double>(context) : multiply<uint64_t>(context);
}

constexpr std::array kOps{OpDef{"MatMul", {2, 2}, infer_matmul, run_matmul}};

}  // namespace

MatMulShape::MatMulShape(const KernelContext& context)
    : transpose_b(context.attributes.flag(kTransposeB)) {
  const Sizes& a = context.input(0).shape;
  const Sizes& b = context.input(1).shape;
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

std::span<const OpDef> matmul_ops() { return kOps; }

}  // namespace tiercel
