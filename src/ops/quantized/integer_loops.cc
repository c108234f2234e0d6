// The portable loops of integer products. They take the way of a processor that multiplies quads.
#include <cstring>

#include "ops/activation.h"
#include "ops/quantized/integer_product.h"

namespace tiercel {
namespace {

constexpr int64_t kPanelWidth = 16;

void multiply_quads(const QuadProduct& product) {
  const ByteRows& rows = product.rows;
  for (int64_t row = 0; row < rows.count; ++row) {
    std::array<uint32_t, kPanelWidth> sums{};
    for (int64_t k = 0; k < rows.length; k += 4) {
      const uint8_t* quad = rows.data + row * rows.stride + k;
      const int8_t* weights = product.panel->weights() + k * kPanelWidth;
      for (int64_t i = 0; i < kPanelWidth; ++i) {
        sums[i] += quad[0] * weights[4 * i] + quad[1] * weights[4 * i + 1] +
                   quad[2] * weights[4 * i + 2] + quad[3] * weights[4 * i + 3];
      }
    }
    for (int64_t i = 0; i < kPanelWidth; ++i) {
      const uint32_t excess =
          static_cast<uint32_t>(rows.zero_point) * product.panel->column_sums[i];
      product.sums[row * kIntegerColumns + i] = static_cast<int32_t>(sums[i] - excess);
    }
  }
}

int64_t requantize(const Requantization& job) {
  const ScaledSums steps = job.steps;
  for (int64_t row = 0; row < steps.rows; ++row) {
    for (int64_t column = 0; column < steps.columns; ++column) {
      job.output[row * job.output_stride + column] =
          job.quantization.to_byte(steps.at(row, column));
    }
    if (job.near_ties != nullptr) {
      job.near_ties[row] = {static_cast<int32_t>(row), 0, static_cast<int32_t>(steps.columns)};
    }
  }
  return job.near_ties != nullptr ? steps.rows : 0;
}

void dequantize(const ScaledSums& reals, float* output, int64_t output_stride) {
  for (int64_t row = 0; row < reals.rows; ++row) {
    for (int64_t column = 0; column < reals.columns; ++column) {
      // The output may lie over the sums.
      const float value = reals.at(row, column);
      std::memcpy(output + row * output_stride + column, &value, sizeof(value));
    }
  }
}

void activate_all(const Activation& activation, const float* input, float* output, int64_t count) {
  std::transform(input, input + count, output,
                 [&](float value) { return static_cast<float>(activate(activation, value)); });
}

}  // namespace

const IntegerLoops& portable_integer_loops() {
  static constexpr IntegerLoops kLoops{
      .panel_width = kPanelWidth,
      .multiply_quads = multiply_quads,
      .take_off_zero_points =
          [](const QuadProduct& product, const int32_t* sums) {
            take_off_zero_points(product, sums, kPanelWidth);
          },
      .sum_rows = [](const ByteRows& rows, int32_t* sums) { sum_byte_rows(rows, sums); },
      .requantize = requantize,
      .dequantize = dequantize,
      .activate = activate_all};
  return kLoops;
}

}  // namespace tiercel
