#include "cpu/cell_weights.h"

#include <algorithm>

#include "cpu/pack.h"
#include "ops/recurrent.h"

namespace tiercel {
namespace {

/// Visits each row of W or R, with its direction and its column within that.
void for_each_row(const CellShape& shape,
                  FunctionRef<void(int64_t row, int64_t direction, int64_t column)> visit) {
  for (int64_t row = 0; row < shape.directions * shape.gates * shape.hidden; ++row) {
    const int64_t unit = row % shape.hidden;
    const int64_t gate = row / shape.hidden % shape.gates;
    visit(row, row / shape.hidden / shape.gates,
          (unit / shape.lanes * shape.gates + gate) * shape.lanes + unit % shape.lanes);
  }
}

const float* pack_input_weights(const KernelRequest& request, const CellShape& shape) {
  const ValueId source = request.node.inputs[kRecurrentInputWeights];
  const int64_t columns = shape.directions * shape.width;
  const auto fill = [&](float* packed) {
    const auto* weights = static_cast<const char*>(request.graph.constant(source)->data());
    std::vector<float> rows(columns * shape.depth);
    const size_t row_bytes = shape.depth * sizeof(float);
    for_each_row(shape, [&](int64_t row, int64_t direction, int64_t column) {
      std::memcpy(&rows[(direction * shape.width + column) * shape.depth],
                  weights + row * row_bytes, row_bytes);
    });
    pack_matrix(request.kernels, {rows.data(), shape.depth, 1, columns, shape.depth}, packed);
  };
  return store_floats(request, {source}, fmt::format("inputs of {} gates", shape.gates),
                      packed_size(request.kernels, shape.depth, columns), fill);
}

const float* pack_state_weights(const KernelRequest& request, const CellShape& shape) {
  const ValueId source = request.node.inputs[kRecurrentStateWeights];
  const int64_t size = shape.directions * shape.width * shape.hidden;
  const int64_t block_width = shape.gates * shape.lanes;
  return store_floats(request, {source}, "states of cells", size, [&](float* packed) {
    const void* weights = request.graph.constant(source)->data();
    std::fill_n(packed, size, 0.0F);
    for_each_row(shape, [&](int64_t row, int64_t direction, int64_t column) {
      const int64_t within = column % block_width;
      float* target = packed + (direction * shape.width + column - within) * shape.hidden + within;
      for (int64_t unit = 0; unit < shape.hidden; ++unit) {
        target[unit * block_width] = read_float(weights, row * shape.hidden + unit);
      }
    });
  });
}

const float* pack_biases(const KernelRequest& request, const CellShape& shape) {
  const ValueId source = request.node.input(kRecurrentBias);
  const int64_t columns = shape.directions * shape.width;
  const int64_t padded_units = shape.blocks * shape.lanes;
  const int64_t size = columns + shape.directions * padded_units;
  const auto fill = [&](float* packed) {
    std::fill_n(packed, size, 0.0F);
    if (source == kAbsent) {
      return;
    }
    const void* given = request.graph.constant(source)->data();
    const int64_t rows = shape.gates * shape.hidden;
    for_each_row(shape, [&](int64_t row, int64_t direction, int64_t column) {
      float& projected = packed[direction * shape.width + column];
      projected = read_float(given, direction * rows + row);
      const int64_t unit = row % rows - 2 * shape.hidden;
      const bool is_reset = request.node.op == "GRU" && unit >= 0;
      (is_reset ? packed[columns + direction * padded_units + unit] : projected) +=
          read_float(given, (direction + 1) * rows + row);
    });
  };
  return store_floats(request, {request.node.inputs[kRecurrentStateWeights], source},
                      "biases of cells", size, fill);
}

}  // namespace

CellWeights pack_cell_weights(const KernelRequest& request, const CellShape& shape) {
  return {pack_input_weights(request, shape), pack_state_weights(request, shape),
          pack_biases(request, shape)};
}

}  // namespace tiercel
