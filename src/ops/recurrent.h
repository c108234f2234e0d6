// RNN, GRU and LSTM: their attributes as a table, and the driver that all their kernels share.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ops/dense_math.h"
#include "ops/kernel.h"

namespace tiercel {

enum RecurrentInput : size_t {
  kRecurrentSequence,
  kRecurrentInputWeights,
  kRecurrentStateWeights,
  kRecurrentBias,
  kRecurrentLengths,
  kRecurrentInitialHidden,
  kRecurrentInitialCell,
  kRecurrentPeepholes,
};

enum class RecurrentCell { kSimple, kGru, kLstm };

struct GateFunction {
  Activation activation;
  /// For a function that has no ActivationKind. It is given the activation's parameters.
  double (*formula)(double x, double alpha, double beta) = nullptr;
};

/// What `Attributes::prepared` holds for the three operators.
struct RecurrentOptions {
  RecurrentCell cell;
  int64_t gates;
  int64_t directions;
  /// Whether the last direction runs backward.
  bool reverses;
  bool batch_first;
  bool couples_input_and_forget;
  bool linear_before_reset;
  std::optional<float> clip;
  /// The functions that ONNX calls f, g and h, for each direction.
  std::array<std::array<GateFunction, 3>, 2> functions;
};

/// Rows of an array, by the step, the direction and the item of the batch.
template <class T>
struct RecurrentRows {
  T* data = nullptr;
  int64_t step_stride = 0;
  int64_t direction_stride = 0;
  int64_t item_stride = 0;

  T* at(int64_t step, int64_t direction, int64_t item) const {
    return data + step * step_stride + direction * direction_stride + item * item_stride;
  }
};

/// How the weights W and R of a node are packed.
template <class T>
class RecurrentPacking {
 public:
  RecurrentPacking(const DenseMath<T>& math, const RecurrentOptions& options)
      : math_(math), options_(options) {}

  /// The elements of input W or R, which has this shape, once packed.
  int64_t size(RecurrentInput input, std::span<const int64_t> shape) const;
  void pack(RecurrentInput input, std::span<const int64_t> shape, const T* weights,
            T* packed) const;

  /// The columns of a step's first product. That is all, unless the product for a GRU's hidden gate
  /// has to wait for the reset gate.
  int64_t first_columns(int64_t hidden) const;

 private:
  const DenseMath<T>& math_;
  const RecurrentOptions& options_;
};

/// Null for weights that the driver is to pack in each run.
template <class T>
struct PackedRecurrentWeights {
  const T* input = nullptr;
  const T* state = nullptr;
};

/// The length of each item's sequence, checked against `steps`. Null if the node has none.
const int64_t* read_sequence_lengths(const KernelContext& context, int64_t steps);

/// For float and double.
template <class T>
void run_recurrent(KernelContext& context, const DenseMath<T>& math,
                   PackedRecurrentWeights<T> weights);

}  // namespace tiercel
