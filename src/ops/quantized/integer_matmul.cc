// Matrix products of quantised tensors: MatMulInteger, QLinearMatMul, and that of floats with
// quantised weights.
#include "ops/matmul.h"
#include "ops/op_def.h"
#include "ops/quantized/integer_product.h"
#include "ops/quantized/parameters.h"
#include "ops/quantized/quantize.h"

namespace tiercel {
namespace {

/// A scale or a zero point is one number, or one for each row of the first operand or column of the
/// second. Those may differ along the last axes of the batch.
void require_one_for_each_line(const ShapeContext& context, size_t parameter, size_t operand) {
  if (!context.has(parameter) || !context.type(parameter).shape ||
      may_equal(product(context.shape(parameter)), 1)) {
    return;
  }
  const Dims& found = context.shape(parameter);
  Dims expected = context.shape(operand);
  const size_t rank = expected.size();
  expected[operand == 0 || rank == 1 ? rank - 1 : rank - 2] = 1;
  if (found.size() == 1) {
    expected = {operand == 0 && rank > 1 ? expected[rank - 2] : expected.back()};
  }
  const Dim* first = std::find_if(found.begin(), found.end(), [](Dim dim) { return dim != 1; });
  require(found.size() <= expected.size() &&
              std::equal(first, found.end(), expected.end() - (found.end() - first), may_equal),
          "expected input {} to have one element or the shape {}, found {}", parameter, expected,
          found);
}

template <const QuantizedInputs& kInputs>
void infer_integer_matmul(ShapeContext& context) {
  infer_quantized_types(context, kInputs, &kInputs == &kQLinearInputs);
  if (!context.type(0).shape || !context.type(kInputs.weights).shape) {
    return;
  }
  context.output().shape =
      shape_by_rule_of("MatMul", {}, context.shape(0), context.shape(kInputs.weights));
  require_one_for_each_line(context, kInputs.input_zero, 0);
  require_one_for_each_line(context, kInputs.input_scale, 0);
  require_one_for_each_line(context, kInputs.weight_zero, kInputs.weights);
  require_one_for_each_line(context, kInputs.weight_scale, kInputs.weights);
}

/// An input as doubles, with the zero point of each row or column taken off and its scale applied.
const double* dequantized(KernelContext& context, size_t input, AroundAxis around_depth) {
  const Operand& operand = context.input(input);
  const int64_t lines = around_depth.outer * around_depth.inner;
  auto* values = context.scratch<double>(operand.size());
  auto* scales = context.scratch<double>(lines);
  auto* zeros = context.scratch<double>(lines);
  convert(operand.dtype, operand.data, DType::kFloat64, values, operand.size());
  read_lines(&context.input(input + 1), {0, lines}, scales);
  read_lines(&context.input(input + 2), {0, lines}, zeros);
  for (int64_t row = 0; row < around_depth.outer * around_depth.length; ++row) {
    const int64_t first = row / around_depth.length * around_depth.inner;
    double* line = values + row * around_depth.inner;
    for (int64_t i = 0; i < around_depth.inner; ++i) {
      line[i] = (line[i] - zeros[first + i]) * scales[first + i];
    }
  }
  return values;
}

/// QLinearMatMul in which a tensor is float8.
void run_float8_matmul(KernelContext& context) {
  const QuantizedInputs& inputs = kQLinearInputs;
  const Sizes& a = context.input(0).shape;
  const Sizes& b = context.input(inputs.weights).shape;
  const Operand& output = context.output();
  auto* sums = context.scratch<double>(output.size());
  multiply_doubles(
      context, MatMulShape(context, inputs.weights),
      dequantized(context, 0, around_axis(a, a.size() - 1)),
      dequantized(context, inputs.weights, around_axis(b, b.size() > 1 ? b.size() - 2 : 0)), sums);
  const double scale = context.values<double>(inputs.output_scale)[0];
  const double zero = context.values<double>(inputs.output_zero)[0];
  const double low = -sign_flip(output.dtype) - zero;
  const bool rounds = is_integer(output.dtype);
  for (int64_t i = 0, count = output.size(); i < count; ++i) {
    sums[i] = (rounds ? round_within(sums[i] / scale, low, low + 255) : sums[i] / scale) + zero;
  }
  context.commit(sums);
}

template <const QuantizedInputs& kInputs>
void run_portably(KernelContext& context) {
  if (is_integer(context.input(0).dtype) && is_integer(context.input(kInputs.weights).dtype) &&
      !is_minifloat(context.output().dtype)) {
    run_integer_matmul(context, {kInputs, portable_integer_loops()});
  } else {
    run_float8_matmul(context);
  }
}

/// The weights and their parameters are constants, which DequantizeLinear's rule has checked.
void infer_dequantized_matmul(ShapeContext& context) {
  context.output().shape =
      shape_by_rule_of("MatMul", context.attributes, context.shape(0), context.shape(1));
}

void run_dequantized_matmul(KernelContext& context) {
  const Operand& weights = context.input(1);
  auto* reals = context.scratch<float>(weights.size());
  auto* doubles = context.scratch<double>(weights.size());
  dequantize_elements(weights, QuantizationParameters<float>(context, 1), {0, weights.size()},
                      reals);
  std::copy_n(reals, weights.size(), doubles);
  auto* result = context.stage<double>();
  multiply_doubles(context, MatMulShape(context), context.read<double>(0), doubles, result);
  context.commit(result);
}

template <const QuantizedInputs& kInputs>
constexpr OpDef product_op(std::string_view name, Arity arity) {
  return {name, arity, infer_integer_matmul<kInputs>, run_portably<kInputs>,
          kAnyRank | kExactTypes};
}

constexpr std::array kOps{
    product_op<kIntegerInputs>("MatMulInteger", {2, 4}),
    product_op<kQLinearInputs>("QLinearMatMul", {8, 8}),
    OpDef{kDequantizedMatMulOp, {3, 4}, infer_dequantized_matmul, run_dequantized_matmul, kPacked}};

}  // namespace

IntegerMatrices matmul_matrices(const Operand& weights) {
  const size_t rank = weights.shape.size();
  const AroundAxis shape = around_axis(weights.shape, rank > 1 ? rank - 2 : 0);
  return {.operand = weights,
          .count = shape.outer,
          .segments = 1,
          .depth = shape.length,
          .depth_stride = shape.inner,
          .columns = shape.inner,
          .column_stride = 1};
}

void run_integer_matmul(KernelContext& context, const IntegerMethod& method) {
  const MatMulShape shape(context, method.inputs.weights);
  const IntegerMatrices weights = matmul_matrices(context.input(method.inputs.weights));
  // With one right-hand matrix, the whole batch is one product.
  const int64_t count = weights.count == 1 ? 1 : element_count(shape.batch);
  const int64_t rows = shape.rows * element_count(shape.batch) / count;
  const auto place = [&](int64_t product) {
    const int64_t first_row = shape.matrix_of(0, product) * rows;
    return IntegerProducts::Placement{shape.matrix_of(1, product), first_row,
                                      context.input(0).as<uint8_t>() + first_row * shape.depth,
                                      product * rows * shape.columns};
  };
  multiply_integers(context, method,
                    {.weights = weights,
                     .count = count,
                     .rows = rows,
                     .input_stride = shape.depth,
                     .output = context.output().data,
                     .output_stride = shape.columns,
                     .place = place});
}

std::span<const OpDef> integer_matmul_ops() { return kOps; }

}  // namespace tiercel
