// MatMul. A constant right-hand matrix is packed once, and any other in each run.
#include "cpu/float_weights.h"
#include "cpu/gemm.h"
#include "cpu/pack.h"
#include "cpu/product_kernel.h"

namespace tiercel {
namespace {

class PackedMatMul final : public ProductKernel {
 public:
  PackedMatMul(const KernelRequest& request, const FloatWeights& weights)
      : ProductKernel(request), weights_(weights) {}

  std::string_view name() const override {
    return weights_.type() == DType::kFloat32 ? "packed_gemm" : "packed_gemm16";
  }

  KernelTraits traits() const override { return traits_with(1U << 1, true); }

  void run(KernelContext& context) const override {
    const Operand& input = context.input(0);
    const int64_t columns = weights_.columns();
    const int64_t rows = context.output().size() / columns;
    FusedOutput output = fused_output(context, columns);
    const Activation activation = output.activation;
    Range slice;
    do {
      slice = weights_.slice_from(slice.end);
      output.activation = slice.end == weights_.depth() ? activation : Activation{};
      const Gemm gemm{.rows = {input.as<float>() + slice.begin, rows, input.row_stride()},
                      .depth = slice.size(),
                      .weights = weights_.data(slice),
                      .columns = columns,
                      .output = output,
                      .weight_type = weights_.type()};
      multiply_all(kernels_, context.pool, 1, [&](int64_t) { return gemm; });
      output = {output.data, output.stride, nullptr, output.data, output.stride};
    } while (slice.end < weights_.depth());
  }

 private:
  FloatWeights weights_;
};

class MatMulKernel final : public ProductKernel {
 public:
  explicit MatMulKernel(const KernelRequest& request) : ProductKernel(request) {}

  std::string_view name() const override { return "gemm"; }

  KernelTraits traits() const override { return traits_with(0, false); }

  void run(KernelContext& context) const override {
    const MatMulShape shape(context);
    const Sizes& b = context.input(1).shape;
    const int64_t matrices = element_count(b.slice(0, b.size() - std::min<size_t>(b.size(), 2)));
    const int64_t size = packed_size(kernels_, shape.depth, shape.columns);
    const float* weights = pack(context, shape, matrices, size);
    // With one right-hand matrix, the whole batch is one product.
    const int64_t products = matrices == 1 ? 1 : element_count(shape.batch);
    const int64_t rows = shape.rows * element_count(shape.batch) / products;
    const FusedOutput output = fused_output(context, shape.columns);
    multiply_all(kernels_, context.pool, products, [&](int64_t index) {
      const float* a =
          context.input(0).as<float>() + shape.matrix_of(0, index) * rows * shape.depth;
      return Gemm{.rows = {a, rows, shape.depth},
                  .depth = shape.depth,
                  .weights = weights + shape.matrix_of(1, index) * size,
                  .columns = shape.columns,
                  .output = output.from(index * rows, 0)};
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
                matrix_view(context.input(1).at(task / panels * shape.depth * shape.columns),
                            shape.depth, shape.columns, shape.transpose_b);
            pack_matrix(kernels_, matrix.columns_from(first, kernels_.panel_width),
                        packed + task / panels * size + first * shape.depth);
          }
        });
    return packed;
  }
};

}  // namespace

std::unique_ptr<Kernel> make_matmul(const KernelRequest& request) {
  if (request.node.op != "MatMul") {
    return nullptr;
  }
  if (const std::optional<FloatWeights> weights = FloatWeights::of(request, request.node)) {
    return std::make_unique<PackedMatMul>(request, *weights);
  }
  return std::make_unique<MatMulKernel>(request);
}

}  // namespace tiercel
