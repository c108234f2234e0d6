// The weights of an LSTM or a GRU, in the order in which "microkernels/cells.h" reads them.
#pragma once

#include "base/integer.h"
#include "cpu/kernels.h"

namespace tiercel {

/// The sizes that the weights fix.
struct CellShape {
  int64_t directions;
  int64_t gates;
  int64_t hidden;
  int64_t depth;
  int64_t lanes;
  int64_t blocks = ceil_div(hidden, lanes);
  /// The padded columns of one direction.
  int64_t width = blocks * gates * lanes;
};

struct CellWeights {
  const float* input;
  const float* state;
  /// Those of the projection, and then each direction's that the reset gate scales.
  const float* biases;
};

/// The node's W and R, and its B if it has one, must be constants with elements.
CellWeights pack_cell_weights(const KernelRequest& request, const CellShape& shape);

}  // namespace tiercel
