// MatMul. A constant right-hand matrix is packed once, and any other in each run.
#include "ops/matmul.h"

#include "cpu/gemm.h"
#include "cpu/kernels.h"
#include "cpu/pack.h"
#include "ops/activation.h"

namespace tiercel {
namespace {

MatrixView view_of(const void* data, int64_t depth, int64_t columns, bool transposed) {
  return {data, depth, transposed ? 1 : columns, columns, transposed ? depth : 1};
}

class MatMulKernel final : public Kernel {
 public:
  explicit MatMulKernel(const KernelRequest& request) : kernels_(request.kernels) {
    const Node& node = request.node;
    if (node.input(kMatMulBias) != kAbsent) {
      bias_ = store_bias(request, node.inputs[kMatMulBias]);
    }
    const Tensor* b = request.graph.constant(node.inputs[1]);
    if (b != nullptr && b->dtype() == DType::kFloat32 && b->shape().size() == 2) {
      const bool transposed = node.attributes.flag(kTransposeB);
      const MatrixView matrix = view_of(b->data(), b->shape()[transposed ? 1 : 0],
                                        b->shape()[transposed ? 0 : 1], transposed);
      weights_ =
          store_floats(request, {node.inputs[1]}, transposed ? "transposed matrix" : "matrix",
                       packed_size(kernels_, matrix.depth, matrix.columns),
                       [&](float* packed) { pack_matrix(kernels_, matrix, packed); });
    }
  }

  std::string_view name() const override { return weights_ != nullptr ? "packed_gemm" : "gemm"; }

  KernelTraits traits() const override {
    return {.packed_inputs = (weights_ != nullptr ? 1U << 1 : 0) | 1U << kMatMulBias};
  }

  void run(KernelContext& context) const override {
    const MatMulShape shape(context);
    const Sizes& b = context.input(1).shape;
    const int64_t matrices = element_count(b.slice(0, b.size() - std::min<size_t>(b.size(), 2)));
    const int64_t size = packed_size(kernels_, shape.depth, shape.columns);
    const float* weights = weights_ != nullptr ? weights_ : pack(context, shape, matrices, size);
    // With one right-hand matrix, the whole batch is one product.
    const int64_t products = matrices == 1 ? 1 : element_count(shape.batch);
    const int64_t rows = shape.rows * element_count(shape.batch) / products;
    const Activation activation = fused_activation(context.attributes);
    multiply_all(kernels_, context.pool, products, [&](int64_t index) {
      const float* a =
          context.input(0).as<float>() + shape.matrix_of(0, index) * rows * shape.depth;
      return Gemm{.rows = {a, rows, shape.depth},
                  .depth = shape.depth,
                  .weights = weights + shape.matrix_of(1, index) * size,
                  .columns = shape.columns,
                  .output = {.data = context.output().as<float>() + index * rows * shape.columns,
                             .stride = shape.columns,
                             .bias = bias_,
                             .activation = activation}};
    });
  }

 private:
  const float* pack(KernelContext& context, const MatMulShape& shape, int64_t matrices,
                    int64_t size) const {
    auto* packed = context.scratch<float>(checked_multiply(matrices, size));
    const int64_t panels = ceil_div(shape.columns, kernels_.panel_width);
    context.pool.run_ranges(
        matrices * panels, shape.depth * kernels_.panel_width, [&](Range range, int) {
          for (int64_t task = range.begin; task < range.end; ++task) {
            const int64_t first = task % panels * kernels_.panel_width;
            const MatrixView matrix =
                view_of(context.input(1).at(task / panels * shape.depth * shape.columns),
                        shape.depth, shape.columns, shape.transpose_b);
            pack_matrix(kernels_, matrix.columns_from(first, kernels_.panel_width),
                        packed + task / panels * size + first * shape.depth);
          }
        });
    return packed;
  }

  const Microkernels& kernels_;
  const float* weights_ = nullptr;
  const float* bias_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> make_matmul(const KernelRequest& request) {
  return request.node.op == "MatMul" ? std::make_unique<MatMulKernel>(request) : nullptr;
}

}  // namespace tiercel
