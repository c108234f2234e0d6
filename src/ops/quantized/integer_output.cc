#include "ops/quantized/integer_output.h"

#include <bit>

#include "ops/activation.h"
#include "ops/quantized/byte_operators.h"

namespace tiercel {
namespace {

/// The parameter for each column, and for a vector's worth beyond them.
template <class T>
T* read_columns(const KernelContext& context, size_t input, int64_t columns) {
  T* values = context.scratch<T>(columns + kIntegerColumns);
  read_lines(optional_input(context, input), {0, columns}, values);
  std::fill_n(values + columns, kIntegerColumns, T{0});
  return values;
}

bool is_power_of_two(float value) { return std::bit_cast<uint32_t>(value) << 9 == 0; }

void write_sums(const SumBlock& block, const int32_t* bias) {
  for (int64_t row = 0; row < block.rows.size(); ++row) {
    const int32_t* sums = block.sums + row * block.stride;
    uint32_t* output = static_cast<uint32_t*>(block.output) + row * block.output_stride;
    for (int64_t i = 0, count = block.columns.size(); i < count; ++i) {
      output[i] = static_cast<uint32_t>(sums[i]) + bias[i];
    }
  }
}

}  // namespace

IntegerOutput::IntegerOutput(const KernelContext& context, const IntegerMethod& method,
                             int64_t columns, int32_t excess)
    : method_(method),
      dtype_(context.output().dtype),
      activation_(fused_activation(context.attributes)),
      bias_(read_columns<int32_t>(context, method.inputs.bias, columns)) {
  for (int32_t& bias : std::span(bias_, columns)) {
    bias = static_cast<int32_t>(static_cast<uint32_t>(bias) - excess);
  }
  if (dtype_ == DType::kInt32) {
    return;
  }
  if (dtype_ != DType::kFloat32) {
    result_ = read_quantization(context, method.inputs.output_scale);
  }
  read_scales(context, columns);
  // With powers of two, ties are many, and float32 makes no error that could tip them.
  const bool is_exact = is_power_of_two(input_scale_) && is_power_of_two(result_.scale) &&
                        std::all_of(weight_scales_, weight_scales_ + columns, is_power_of_two);
  settles_ties_ = &method.inputs == &kIntegerInputs && !is_exact;
}

void IntegerOutput::read_scales(const KernelContext& context, int64_t columns) {
  const QuantizedInputs& inputs = method_.inputs;
  const Operand* input_scales = optional_input(context, inputs.input_scale);
  if (input_scales != nullptr) {
    read_lines(input_scales, {0, 1}, &input_scale_);
    row_scales_ = input_scales->size() > 1 ? input_scales : nullptr;
  }
  weight_scales_ = read_columns<float>(context, inputs.weight_scale, columns);
  real_bias_ = read_columns<float>(context, inputs.real_bias, columns);
  const int64_t padded = columns + kIntegerColumns;
  multipliers_ = context.scratch<float>(padded);
  shifts_ = context.scratch<float>(padded);
  const float input_scale = input_scale_;
  const float output_scale = result_.scale;
  // A scale of 0 must not make NaN of a bias that is not there.
  const float bias_scale = context.has(inputs.real_bias) ? output_scale : 1;
  for (int64_t i = 0; i < padded; ++i) {
    multipliers_[i] = input_scale * weight_scales_[i] / output_scale;
    shifts_[i] = real_bias_[i] / bias_scale;
  }
}

void IntegerOutput::write(const SumBlock& block) const {
  const int64_t first = block.columns.begin;
  if (dtype_ == DType::kInt32) {
    return write_sums(block, bias_ + first);
  }
  ScaledSums scaled{block.sums,    block.stride,         block.rows.size(), block.columns.size(),
                    bias_ + first, multipliers_ + first, shifts_ + first};
  std::array<float, kIntegerColumns> multipliers;
  if (row_scales_ != nullptr) {
    float scale = 0;
    read_lines(row_scales_, {block.rows.begin, block.rows.begin + 1}, &scale);
    for (int64_t i = 0; i < kIntegerColumns; ++i) {
      multipliers[i] = scale * weight_scales_[first + i] / result_.scale;
    }
    scaled.multipliers = multipliers.data();
  }
  dtype_ == DType::kFloat32 ? write_floats(block, scaled) : write_bytes(block, scaled);
}

void IntegerOutput::write_floats(const SumBlock& block, const ScaledSums& reals) const {
  auto* output = static_cast<float*>(block.output);
  if (activation_.is_identity()) {
    return method_.loops.dequantize(reals, output, block.output_stride);
  }
  // An activation is fast only on a long stretch, so the rows first close up where they are.
  auto* dense = reinterpret_cast<float*>(block.sums);
  method_.loops.dequantize(reals, dense, reals.columns);
  method_.loops.activate(activation_, dense, dense, reals.rows * reals.columns);
  for (int64_t row = 0; row < reals.rows; ++row) {
    std::copy_n(dense + row * reals.columns, reals.columns, output + row * block.output_stride);
  }
}

void IntegerOutput::write_bytes(const SumBlock& block, const ScaledSums& steps) const {
  const int64_t spans =
      method_.loops.requantize({steps, result_, static_cast<uint8_t*>(block.output),
                                block.output_stride, settles_ties_ ? block.spans : nullptr});
  for (const SumSpan& span : std::span(block.spans, spans)) {
    for (int64_t column = span.first; column < span.end; ++column) {
      // One test, which seldom holds, since a branch on each bound would be a guess.
      const float value = steps.at(span.row, column);
      const float distance = std::fabs(value - round_within(value, result_.low, result_.high));
      if (std::fabs(distance - 0.5F) <= kTieMargin && value > result_.low && value < result_.high) {
        settle_tie(block, span.row, column);
      }
    }
  }
}

/// A QDQ model asks for a product of floats. Exact sums give the same bytes, but for the few that
/// lie so near a tie that float32's rounding decides them, and later layers can amplify a single
/// one. So those are computed as the model has them.
void IntegerOutput::settle_tie(const SumBlock& block, int64_t row, int64_t column) const {
  const int64_t line = block.columns.begin + column;
  FloatSum sum{input_scale_, weight_scales_[line]};
  block.add_terms(row, column, sum);
  static_cast<uint8_t*>(block.output)[row * block.output_stride + column] =
      result_.quantize(sum.value + real_bias_[line]);
}

}  // namespace tiercel
