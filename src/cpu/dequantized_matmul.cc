// A product of floats with quantised weights that are not small integers in blocks along the depth.
// Each task dequantises tiles that fit the level 2 cache, and adds their products up in the output.
#include "cpu/gemm.h"
#include "cpu/kernels.h"
#include "cpu/pack.h"
#include "ops/matmul.h"
#include "ops/quantized/parameters.h"
#include "ops/quantized/quantize.h"

namespace tiercel {
namespace {

// A tile is long in the direction in which the weights are stored. Every panel width divides both.
constexpr int64_t kTileLength = 256;
constexpr int64_t kTileLines = 64;
constexpr int64_t kTileSize = kTileLength * kTileLines;
// Enough rows that dequantising a tile once more for the next ones hardly counts.
constexpr int64_t kTaskRows = 64 * kGemmRows;

struct Tile {
  Range depth;
  Range columns;
};

class DequantizedMatMul final : public Kernel {
 public:
  explicit DequantizedMatMul(const Microkernels& kernels) : kernels_(kernels) {}

  std::string_view name() const override { return "dequantizing_gemm"; }

  void run(KernelContext& context) const override {
    const MatMulShape shape(context);
    const QuantizationParameters<float> parameters(context, 1);
    const int64_t rows = shape.rows * element_count(shape.batch);
    const int64_t tile_depth = shape.transpose_b ? kTileLength : kTileLines;
    const int64_t tile_width = kTileSize / tile_depth;
    const int64_t column_parts = ceil_div(shape.columns, tile_width);
    const int64_t row_parts = ceil_div(rows, kTaskRows);
    auto* buffers = context.scratch<float>(2 * kTileSize * context.pool.size());
    context.pool.run(row_parts * column_parts, [&](int64_t task, int thread) {
      const Range part = split_evenly(rows, row_parts, task / column_parts);
      const int64_t column = task % column_parts * tile_width;
      const float* a = context.input(0).as<float>() + part.begin * shape.depth;
      float* output = context.output().as<float>() + part.begin * shape.columns + column;
      float* reals = buffers + 2 * kTileSize * thread;
      for (int64_t k = 0; k < shape.depth; k += tile_depth) {
        const Tile tile{{k, std::min(k + tile_depth, shape.depth)},
                        {column, std::min(column + tile_width, shape.columns)}};
        pack_matrix(kernels_,
                    dequantize(context.input(1), parameters, tile, shape.transpose_b, reals),
                    reals + kTileSize);
        multiply(kernels_, {.rows = {a + k, part.size(), shape.depth},
                            .depth = tile.depth.size(),
                            .weights = reals + kTileSize,
                            .columns = tile.columns.size(),
                            .output = {.data = output,
                                       .stride = shape.columns,
                                       .addend = k > 0 ? output : nullptr,
                                       .addend_stride = shape.columns}});
      }
    });
  }

 private:
  static MatrixView dequantize(const Operand& weights,
                               const QuantizationParameters<float>& parameters, const Tile& tile,
                               bool transposed, float* reals) {
    const Range lines = transposed ? tile.columns : tile.depth;
    const Range along = transposed ? tile.depth : tile.columns;
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t start = line * weights.shape[1];
      dequantize_elements(weights, parameters, {start + along.begin, start + along.end},
                          reals + (line - lines.begin) * kTileLength);
    }
    return {reals, tile.depth.size(), transposed ? 1 : kTileLength, tile.columns.size(),
            transposed ? kTileLength : 1};
  }

  const Microkernels& kernels_;
};

}  // namespace

std::unique_ptr<Kernel> make_dequantized_matmul(const KernelRequest& request) {
  return request.node.op == kDequantizedMatMulOp
             ? std::make_unique<DequantizedMatMul>(request.kernels)
             : nullptr;
}

}  // namespace tiercel
