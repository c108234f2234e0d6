// The shape rule and the portable kernel of the product with weights that are quantised in blocks.
#include "ops/quantized/block_matmul.h"

#include <cfloat>
#include <cmath>
#include <numeric>

#include "ops/matmul.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

constexpr int64_t kRoundingAccuracyLevel = 4;
// No product of sizes overflows below this.
constexpr int64_t kLargestSize = int64_t{1} << 30;

/// Models differ in how they shape the parameters, so only their counts are checked.
void require_count(const ShapeContext& context, size_t input, std::string_view name,
                   int64_t count) {
  require(!context.has(input) || may_equal(product(context.shape(input)), count),
          "expected {} elements in {}, found {}", count, name,
          context.has(input) ? context.shape(input) : Dims{});
}

void check_parameters(const ShapeContext& context, const BlockMatrix& matrix) {
  const int64_t blocks = matrix.columns * matrix.blocks();
  require_count(context, 1, "the weights", matrix.columns * matrix.column_bytes());
  require_count(context, kBlockScales, "the scales", blocks);
  if (context.has(kBlockZeroPoints)) {
    const bool is_packed = context.dtype(kBlockZeroPoints) == DType::kUint8;
    require_count(context, kBlockZeroPoints, "the zero points",
                  is_packed ? matrix.columns * matrix.zero_point_bytes() : blocks);
  }
  if (context.has(kBlockIndices)) {
    const Dim count = product(context.shape(kBlockIndices));
    require(may_equal(count, matrix.depth) || count == matrix.blocks() * matrix.block,
            "expected {} elements in g_idx, found {}", matrix.depth, context.shape(kBlockIndices));
  }
}

void infer_block_matmul(ShapeContext& context) {
  const BlockMatrix matrix = BlockMatrix::of(context.attributes);
  context.require_rank_at_least(0, 1);
  Dims shape = context.shape(0);
  require(may_equal(shape.back(), matrix.depth),
          "expected the last axis of input 0 to have K = {} elements, found {}", matrix.depth,
          shape);
  require_count(context, kMatMulBias, "the bias", matrix.columns);
  // Empty weights stand for zeros, and their parameters are not read.
  const Dim bytes = product(context.shape(1));
  if (bytes.is_number() && bytes != 0) {
    check_parameters(context, matrix);
  }
  shape.back() = matrix.columns;
  context.require_shape(kMatMulAddend, shape);
  context.output().shape = shape;
}

void round_block(std::span<double> block) {
  float largest = 0;
  for (const double value : block) {
    largest = std::isnan(value) ? NAN : std::max(largest, static_cast<float>(std::fabs(value)));
  }
  const float step = largest / 127;
  const float inverse = step >= FLT_MIN ? 127 / largest : 0;
  for (double& value : block) {
    value = double{std::nearbyint(static_cast<float>(value) * inverse)} * step;
  }
}

const double* read_rows(const KernelContext& context, const BlockMatrix& matrix) {
  const Operand& input = context.input(0);
  auto* values = context.scratch<double>(input.size());
  convert(input.dtype, input.data, DType::kFloat64, values, input.size());
  if (matrix.rounds_input && !context.has(kBlockIndices)) {
    for (double* row = values; row != values + input.size(); row += matrix.depth) {
      for (int64_t k = 0; k < matrix.depth; k += matrix.block) {
        round_block({row + k, row + std::min(k + matrix.block, matrix.depth)});
      }
    }
  }
  return values;
}

/// The real numbers that the weights stand for.
class Columns {
 public:
  Columns(const KernelContext& context, const BlockMatrix& matrix)
      : matrix_(matrix),
        weights_(context.input(1).as<uint8_t>()),
        scales_(context.read<float>(kBlockScales)),
        blocks_(context.scratch<int64_t>(matrix.depth)) {
    if (context.has(kBlockZeroPoints) && context.input(kBlockZeroPoints).dtype == DType::kUint8) {
      packed_zeros_ = context.input(kBlockZeroPoints).as<uint8_t>();
    } else {
      zeros_ = context.read<float>(kBlockZeroPoints);
    }
    const auto* given = context.read<int64_t>(kBlockIndices);
    for (int64_t k = 0; k < matrix.depth; ++k) {
      blocks_[k] = given != nullptr ? given[k] : k / matrix.block;
      require(blocks_[k] >= 0 && blocks_[k] < matrix.blocks(),
              "expected g_idx to be from 0 to {}, found {}", matrix.blocks() - 1, blocks_[k]);
    }
  }

  void read(int64_t column, double* values) const {
    const uint8_t* weights = weights_ + column * matrix_.column_bytes();
    const int64_t first = column * matrix_.blocks();
    const int64_t first_byte = column * matrix_.zero_point_bytes();
    for (int64_t k = 0; k < matrix_.depth; ++k) {
      double zero = zeros_ != nullptr ? zeros_[first + blocks_[k]] : matrix_.middle();
      if (packed_zeros_ != nullptr) {
        zero = packed_element(packed_zeros_ + first_byte, matrix_.bits, blocks_[k]);
      }
      values[k] = (packed_element(weights, matrix_.bits, k) - zero) * scales_[first + blocks_[k]];
    }
  }

 private:
  BlockMatrix matrix_;
  const uint8_t* weights_;
  const float* scales_;
  int64_t* blocks_;
  const float* zeros_ = nullptr;
  const uint8_t* packed_zeros_ = nullptr;
};

void multiply_columns(const KernelContext& context, const BlockMatrix& matrix, double* result) {
  const int64_t depth = matrix.depth;
  const int64_t rows = context.output().size() / matrix.columns;
  const double* a = read_rows(context, matrix);
  const Columns columns(context, matrix);
  auto* buffers = context.scratch<double>(depth * context.pool.size());
  context.pool.run_ranges(matrix.columns, rows * depth, [&](Range range, int thread) {
    double* weights = buffers + depth * thread;
    for (int64_t column = range.begin; column < range.end; ++column) {
      columns.read(column, weights);
      for (int64_t row = 0; row < rows; ++row) {
        result[row * matrix.columns + column] =
            std::inner_product(weights, weights + depth, a + row * depth, 0.0);
      }
    }
  });
}

void run_block_matmul(KernelContext& context) {
  const BlockMatrix matrix = BlockMatrix::of(context.attributes);
  auto* result = context.stage<double>();
  if (context.input(1).size() == 0) {
    std::fill_n(result, context.output().size(), 0.0);
  } else {
    multiply_columns(context, matrix, result);
  }
  finish_product(context, matrix.columns, result);
  context.commit(result);
}

constexpr std::array kOps{OpDef{kBlockMatMulOp, {2, 7}, infer_block_matmul, run_block_matmul}};

}  // namespace

BlockMatrix BlockMatrix::of(const Attributes& attributes) {
  const int64_t depth = attributes.get<int64_t>("K");
  const int64_t columns = attributes.get<int64_t>("N");
  const int64_t block = attributes.get<int64_t>("block_size");
  const int64_t bits = attributes.integer("bits", 4);
  require(std::min(depth, columns) >= 0 && std::max(depth, columns) <= kLargestSize,
          "expected K and N to be from 0 to {}, found {} and {}", kLargestSize, depth, columns);
  require(block > 0 && block <= kLargestSize && block % kSmallestBlock == 0,
          "expected block_size to be a multiple of {} up to {}, found {}", kSmallestBlock,
          kLargestSize, block);
  require(bits == 2 || bits == 4 || bits == 8, "expected bits to be 2, 4 or 8, found {}", bits);
  return {depth, columns, block, static_cast<int>(bits),
          attributes.integer("accuracy_level", 0) == kRoundingAccuracyLevel};
}

Attributes BlockMatrix::attributes() const {
  return {{"K", depth},
          {"N", columns},
          {"block_size", block},
          {"bits", int64_t{bits}},
          {"accuracy_level", rounds_input ? kRoundingAccuracyLevel : int64_t{0}}};
}

std::span<const OpDef> block_matmul_ops() { return kOps; }

}  // namespace tiercel
