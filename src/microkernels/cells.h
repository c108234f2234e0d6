// One step of an LSTM or a GRU: the product with the state and all the gates, in registers.
#pragma once

#include "microkernels/microkernels.h"

namespace tiercel {

/// Rows of the batch. Hidden units come in blocks of one vector, and the gates of a block lie side
/// by side in ONNX's order. Weights, biases and projections are padded to whole blocks.
struct CellRows {
  int64_t rows;
  int64_t hidden;
  /// The blocks to compute.
  int64_t first_block;
  int64_t end_block;
  const float* weights;  ///< [block][hidden][gate][lane]
  /// What the input and the biases add to the gates. A row is [block][gate][lane].
  const float* projected;
  int64_t projected_stride;
  const float* previous;
  int64_t previous_stride;
  float* next;  ///< Must not overlap `previous`.
  int64_t next_stride;
  /// An LSTM's cell, which is updated in place.
  float* cell;
  int64_t cell_stride;
  /// A GRU's bias that the reset gate scales.
  const float* reset_bias;
};

/// Both have the default activations. The GRU is linear before the reset.
struct CellMicrokernels {
  void (*lstm)(const CellRows&);
  void (*gru)(const CellRows&);
};

/// Those for the instruction set of `kernels`.
CellMicrokernels cell_microkernels(const Microkernels& kernels);

}  // namespace tiercel
