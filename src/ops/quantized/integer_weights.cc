#include "ops/quantized/integer_weights.h"

namespace tiercel {
namespace {

/// Some columns of one matrix.
struct Columns {
  const uint8_t* first;
  int64_t count;
  /// What makes an element a signed byte. For uint8 that takes 128 off it.
  uint8_t flip;
};

void pack_columns(const IntegerMatrices& matrices, Columns columns, int64_t width, int8_t* target) {
  const int64_t depth = matrices.depth;
  const int64_t depth_stride = matrices.depth_stride;
  for (int64_t column = 0; column < columns.count; ++column) {
    for (int64_t segment = 0; segment < matrices.segments; ++segment) {
      const uint8_t* source = columns.first + column * matrices.column_stride + segment;
      for (int64_t k = 0; k < depth; ++k) {
        target[index_in_panel(segment * depth + k, column, width)] =
            static_cast<int8_t>(source[k * depth_stride] ^ columns.flip);
      }
    }
  }
}

/// The same for a matrix whose rows are dense and come in whole quads, in a loop that vectorises.
void pack_dense_rows(const IntegerMatrices& matrices, Columns columns, int64_t width,
                     int8_t* __restrict target) {
  const int64_t stride = matrices.depth_stride;
  for (int64_t row = 0, depth = matrices.depth; row < depth; row += 4, target += 4 * width) {
    const uint8_t* source = columns.first + row * stride;
    for (int64_t i = 0; i < columns.count; ++i) {
      for (int64_t k = 0; k < 4; ++k) {
        target[4 * i + k] = static_cast<int8_t>(source[k * stride + i] ^ columns.flip);
      }
    }
  }
}

void sum_columns(IntegerPanel& panel, int64_t rows, int64_t width) {
  std::array<int32_t, 4 * kIntegerColumns> sums{};
  for (int64_t row = 0; row < rows; row += 4) {
    const int8_t* quads = panel.weights() + row * width;
    for (int64_t i = 0; i < 4 * width; ++i) {
      sums[i] = static_cast<int32_t>(static_cast<uint32_t>(sums[i]) + quads[i]);
    }
  }
  for (int64_t i = 0; i < width; ++i) {
    panel.column_sums[i] = static_cast<int32_t>(int64_t{sums[4 * i]} + sums[4 * i + 1] +
                                                sums[4 * i + 2] + sums[4 * i + 3]);
  }
}

/// `lines` are the panel's columns, counted through all matrices.
void set_zero_points(IntegerPanel& panel, const Operand* zero_points, Range lines, uint8_t flip) {
  read_lines(zero_points, lines, panel.zero_points.data());
  for (int16_t& zero_point : std::span(panel.zero_points).first(lines.size())) {
    zero_point = static_cast<int16_t>(zero_point - flip);
    panel.has_zero_points = panel.has_zero_points || zero_point != 0;
  }
}

}  // namespace

std::string describe_panels(const IntegerLoops& loops) {
  return fmt::format("{} panels of {}", loops.runs != nullptr ? "measured" : "plain",
                     loops.panel_width);
}

int64_t IntegerMatrices::panel_bytes(const IntegerLoops& loops) const {
  return checked_add(sizeof(IntegerPanel), checked_multiply(padded_rows(), loops.panel_width));
}

int64_t IntegerMatrices::packed_bytes(const IntegerLoops& loops) const {
  return checked_multiply(count * ceil_div(columns, loops.panel_width), panel_bytes(loops));
}

void IntegerMatrices::pack(const IntegerLoops& loops, ThreadPool& pool, const Operand* zero_points,
                           std::byte* packed) const {
  const int64_t width = loops.panel_width;
  const int64_t panels = ceil_div(columns, width);
  const uint8_t flip = sign_flip(operand.dtype) ^ 0x80;
  const bool is_dense = segments == 1 && column_stride == 1 && depth % 4 == 0;
  pool.run_ranges(count * panels, rows() * width, [&](Range range, int) {
    for (int64_t task = range.begin; task < range.end; ++task) {
      const int64_t matrix = task / panels;
      const int64_t first = task % panels * width;
      const Columns part{operand.as<uint8_t>() + matrix * rows() * columns + first * column_stride,
                         std::min(width, columns - first), flip};
      IntegerPanel& panel = *new (packed + task * panel_bytes(loops)) IntegerPanel{};
      if (part.count < width || rows() < padded_rows()) {
        std::fill_n(panel.weights(), padded_rows() * width, int8_t{0});
      }
      (is_dense ? pack_dense_rows : pack_columns)(*this, part, width, panel.weights());
      sum_columns(panel, padded_rows(), width);
      const int64_t line = matrix * columns + first;
      set_zero_points(panel, zero_points, {line, line + part.count}, flip);
      if (loops.runs != nullptr) {
        loops.runs->measure_panel(panel, padded_rows());
      }
    }
  });
}

}  // namespace tiercel
