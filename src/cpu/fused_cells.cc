// LSTM and GRU. One product projects the inputs of all steps and directions. A step is then one
// microkernel, which reads the state from the output of the step before.
#include <algorithm>

#include "cpu/cell_weights.h"
#include "cpu/gemm.h"
#include "cpu/kernels.h"
#include "microkernels/cells.h"
#include "ops/recurrent.h"

namespace tiercel {
namespace {

// Every task reads all the weights in each step, which pays only for several rows.
constexpr int64_t kMinTaskRows = 3;
// Up to here a step mostly waits for its own results, so the two directions take turns.
constexpr int64_t kMostInterleavedUnits = 32;

/// One run of a node. An item takes part in the steps below its length, so backward it starts late.
class Unrolling {
 public:
  Unrolling(KernelContext& context, const RecurrentOptions& options, const CellShape& shape)
      : context_(context),
        options_(options),
        shape_(shape),
        steps_(context.input(0).shape[options.batch_first ? 1 : 0]),
        batch_(context.input(0).shape[options.batch_first ? 0 : 1]),
        lengths_(read_sequence_lengths(context, steps_)) {
    const int64_t pair = shape.directions * shape.hidden;
    const int64_t item_stride = options.batch_first ? pair : shape.hidden;
    const int64_t direction_stride = options.batch_first ? shape.hidden : batch_ * shape.hidden;
    const int64_t size = checked_multiply(batch_, pair);
    const auto state_in = [&](float* data) { return Rows{data, 0, direction_stride, item_stride}; };
    output_ = {context.output().as<float>(), options.batch_first ? pair : size, direction_stride,
               options.batch_first ? steps_ * pair : item_stride};
    initial_ = state_in(context.has(kRecurrentInitialHidden)
                            ? context.input(kRecurrentInitialHidden).as<float>()
                            : fill_state(kRecurrentInitialHidden, kNoOutput, size));
    if (options.cell == RecurrentCell::kLstm) {
      cell_ = state_in(fill_state(kRecurrentInitialCell, 2, size));
    }
    last_ = state_in(context.outputs.size() > 1 ? context.output(1).as<float>() : nullptr);
  }

  void run(const Microkernels& kernels, const CellWeights& weights, void (*cell)(const CellRows&)) {
    weights_ = weights;
    run_cells_ = cell;
    project(kernels);
    if (lengths_ != nullptr) {
      place_late_starts();
    }
    share_out();
    finish();
  }

 private:
  using Rows = RecurrentRows<float>;
  static constexpr size_t kNoOutput = SIZE_MAX;

  /// Memory for a state, in its output if the node has that, with the input's elements or zeros.
  float* fill_state(RecurrentInput input, size_t output, int64_t size) const {
    float* state = output < context_.outputs.size() ? context_.output(output).as<float>()
                                                    : context_.scratch<float>(size);
    context_.has(input) ? std::copy_n(context_.input(input).as<float>(), size, state)
                        : std::fill_n(state, size, 0.0F);
    return state;
  }

  int64_t length_of(int64_t item) const { return lengths_ != nullptr ? lengths_[item] : steps_; }
  bool is_backward(int64_t direction) const {
    return options_.reverses && direction + 1 == shape_.directions;
  }

  void project(const Microkernels& kernels) {
    const int64_t columns = shape_.directions * shape_.width;
    auto* sums = context_.scratch<float>(checked_multiply(steps_ * batch_, columns));
    const Gemm gemm{.rows = {context_.input(0).as<float>(), steps_ * batch_, shape_.depth},
                    .depth = shape_.depth,
                    .weights = weights_.input,
                    .columns = columns,
                    .output = {sums, columns, weights_.biases}};
    multiply_all(kernels, context_.pool, 1, [&](int64_t) { return gemm; });
    projected_ = options_.batch_first ? Rows{sums, columns, shape_.width, steps_ * columns}
                                      : Rows{sums, batch_ * columns, shape_.width, columns};
  }

  /// Puts the initial state of a short item where its first backward step will look.
  void place_late_starts() const {
    const int64_t direction = shape_.directions - 1;
    for (int64_t item = 0; item < batch_ && is_backward(direction); ++item) {
      if (length_of(item) < steps_) {
        std::copy_n(initial_.at(0, direction, item), shape_.hidden,
                    output_.at(length_of(item), direction, item));
      }
    }
  }

  // Directions and items need no meeting after each step, so they are what threads share where that
  // keeps all busy, or where a step is too small to share.
  void share_out() const {
    ThreadPool& pool = context_.pool;
    const int64_t step_work = batch_ * shape_.width * shape_.hidden;
    if (pool.size() == 1 || steps_ * step_work < kMinThreadedWork) {
      const int64_t at_once = shape_.hidden <= kMostInterleavedUnits ? shape_.directions : 1;
      for (int64_t first = 0; first < shape_.directions; first += at_once) {
        run_steps({first, first + at_once}, {0, batch_});
      }
      return;
    }
    const int64_t parts =
        std::clamp<int64_t>(batch_ / kMinTaskRows, 1, ceil_div(pool.size(), shape_.directions));
    if (step_work < kMinThreadedWork || parts * shape_.directions >= pool.size()) {
      pool.run(parts * shape_.directions, [&](int64_t task, int) {
        run_steps({task / parts, task / parts + 1}, split_evenly(batch_, parts, task % parts));
      });
      return;
    }
    for (int64_t direction = 0; direction < shape_.directions; ++direction) {
      for (int64_t count = 0; count < steps_; ++count) {
        pool.run_ranges(shape_.blocks, step_work / shape_.blocks / shape_.lanes,
                        [&](Range blocks, int) {
                          run_step(direction, count, {0, batch_}, blocks);
                        });
      }
    }
  }

  void run_steps(Range directions, Range items) const {
    for (int64_t count = 0; count < steps_; ++count) {
      for (int64_t direction = directions.begin; direction < directions.end; ++direction) {
        run_step(direction, count, items, {0, shape_.blocks});
      }
    }
  }

  /// `count` steps of the direction have gone before.
  void run_step(int64_t direction, int64_t count, Range items, Range blocks) const {
    const int64_t step = is_backward(direction) ? steps_ - 1 - count : count;
    const int64_t before = is_backward(direction) ? step + 1 : step - 1;
    const Rows& previous = count == 0 ? initial_ : output_;
    const float* reset_biases = weights_.biases + shape_.directions * shape_.width;
    for (int64_t first = items.begin; first < items.end;) {
      int64_t end = lengths_ != nullptr ? first : items.end;
      while (end < items.end && step < lengths_[end]) {
        ++end;
      }
      run_cells_({.rows = end - first,
                  .hidden = shape_.hidden,
                  .first_block = blocks.begin,
                  .end_block = blocks.end,
                  .weights = weights_.state + direction * shape_.width * shape_.hidden,
                  .projected = projected_.at(step, direction, first),
                  .projected_stride = projected_.item_stride,
                  .previous = previous.at(before, direction, first),
                  .previous_stride = previous.item_stride,
                  .next = output_.at(step, direction, first),
                  .next_stride = output_.item_stride,
                  .cell = cell_.at(0, direction, first),
                  .cell_stride = cell_.item_stride,
                  .reset_bias = reset_biases + direction * shape_.blocks * shape_.lanes});
      first = end + 1;
    }
  }

  /// Steps beyond an item's length give zeros, and so do the states of an empty sequence.
  void finish() const {
    const int64_t hidden = shape_.hidden;
    for (int64_t direction = 0; direction < shape_.directions; ++direction) {
      for (int64_t item = 0; item < batch_; ++item) {
        const int64_t length = length_of(item);
        for (int64_t step = length; step < steps_; ++step) {
          std::fill_n(output_.at(step, direction, item), hidden, 0.0F);
        }
        if (length == 0 && cell_.data != nullptr) {
          std::fill_n(cell_.at(0, direction, item), hidden, 0.0F);
        }
        if (last_.data != nullptr && length == 0) {
          std::fill_n(last_.at(0, direction, item), hidden, 0.0F);
        } else if (last_.data != nullptr) {
          std::copy_n(output_.at(is_backward(direction) ? 0 : length - 1, direction, item), hidden,
                      last_.at(0, direction, item));
        }
      }
    }
  }

  KernelContext& context_;
  const RecurrentOptions& options_;
  const CellShape& shape_;
  const int64_t steps_;
  const int64_t batch_;
  const int64_t* const lengths_;
  CellWeights weights_{};
  void (*run_cells_)(const CellRows&) = nullptr;
  Rows projected_;
  Rows initial_;
  Rows cell_;
  Rows output_;
  Rows last_;
};

class FusedCellKernel final : public Kernel {
 public:
  FusedCellKernel(const KernelRequest& request, const CellShape& shape)
      : kernels_(request.kernels),
        options_(request.node.attributes.prepared<RecurrentOptions>()),
        shape_(shape),
        weights_(pack_cell_weights(request, shape)),
        cell_(options_.cell == RecurrentCell::kLstm ? cell_microkernels(kernels_).lstm
                                                    : cell_microkernels(kernels_).gru) {}

  std::string_view name() const override { return "fused_cells"; }

  KernelTraits traits() const override {
    return {.packed_inputs =
                1U << kRecurrentInputWeights | 1U << kRecurrentStateWeights | 1U << kRecurrentBias};
  }

  void run(KernelContext& context) const override {
    Unrolling(context, options_, shape_).run(kernels_, weights_, cell_);
  }

 private:
  const Microkernels& kernels_;
  RecurrentOptions options_;
  CellShape shape_;
  CellWeights weights_;
  void (*cell_)(const CellRows&);
};

bool has_usual_cell(const Node& node) {
  const auto& options = node.attributes.prepared<RecurrentOptions>();
  const bool is_lstm = options.cell == RecurrentCell::kLstm;
  const auto is = [](const GateFunction& function, ActivationKind kind) {
    return function.formula == nullptr && function.activation.kind == kind;
  };
  for (const auto& [f, g, h] : std::span(options.functions).first(options.directions)) {
    if (!is(f, ActivationKind::kSigmoid) || !is(g, ActivationKind::kTanh) ||
        (is_lstm && !is(h, ActivationKind::kTanh))) {
      return false;
    }
  }
  return !options.clip && node.input(kRecurrentPeepholes) == kAbsent &&
         (is_lstm ? !options.couples_input_and_forget : options.linear_before_reset);
}

}  // namespace

std::unique_ptr<Kernel> make_fused_cells(const KernelRequest& request) {
  const Node& node = request.node;
  if ((node.op != "LSTM" && node.op != "GRU") || !has_usual_cell(node)) {
    return nullptr;
  }
  const Tensor* input = request.graph.constant(node.inputs[kRecurrentInputWeights]);
  const Tensor* state = request.graph.constant(node.inputs[kRecurrentStateWeights]);
  const ValueId bias = node.input(kRecurrentBias);
  if (input == nullptr || state == nullptr || input->size() == 0 ||
      (bias != kAbsent && request.graph.constant(bias) == nullptr)) {
    return nullptr;
  }
  const auto& options = node.attributes.prepared<RecurrentOptions>();
  return std::make_unique<FusedCellKernel>(
      request, CellShape{options.directions, options.gates, state->shape()[2], input->shape()[2],
                         request.kernels.lanes});
}

}  // namespace tiercel
