// Runs RNN, GRU and LSTM. The inputs of all steps and directions are projected in one product, so
// a step is left with the product of its hidden state, and the gates.
#include <algorithm>

#include "ops/recurrent.h"

namespace tiercel {
namespace {

// Every task reads all the weights in each step, which pays only for several rows.
constexpr int64_t kMinTaskRows = 4;

template <class T>
using Rows = RecurrentRows<T>;

/// Items of the batch in one direction. They depend on no others.
struct Strand {
  int64_t direction;
  Range items;
  ThreadPool& pool;
};

template <class T>
void add_products(T* sums, const T* a, const T* b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    sums[i] += a[i] * b[i];
  }
}

template <class T>
class Network {
 public:
  Network(KernelContext& context, const DenseMath<T>& math, PackedRecurrentWeights<T> weights)
      : context_(context),
        math_(math),
        options_(context.attributes.prepared<RecurrentOptions>()),
        packing_(math, options_),
        steps_(context.input(0).shape[options_.batch_first ? 1 : 0]),
        batch_(context.input(0).shape[options_.batch_first ? 0 : 1]),
        hidden_(context.input(kRecurrentStateWeights).shape[2]),
        width_(options_.gates * hidden_),
        first_columns_(packing_.first_columns(hidden_)),
        lengths_(read_sequence_lengths(context, steps_)),
        peepholes_(context.read<T>(kRecurrentPeepholes)) {
    state_weights_ = {
        .data = packed(kRecurrentStateWeights, weights.state),
        .direction_stride =
            packing_.size(kRecurrentStateWeights, context.input(kRecurrentStateWeights).shape) /
            options_.directions};
    project(packed(kRecurrentInputWeights, weights.input), arrange_biases());
    gates_ = {context.scratch<T>(checked_multiply(options_.directions * batch_, width_)), 0,
              batch_ * width_, width_};
    hidden_state_ = initial_state(kRecurrentInitialHidden, 1);
    if (options_.cell == RecurrentCell::kLstm) {
      cell_state_ = initial_state(kRecurrentInitialCell, 2);
    }
    const int64_t pair = options_.directions * hidden_;
    T* output = context.stage<T>(0);
    output_ = options_.batch_first ? Rows<T>{output, pair, hidden_, steps_ * pair}
                                   : Rows<T>{output, batch_ * pair, batch_ * hidden_, hidden_};
  }

  void run() const {
    // Strands need no meeting after each step, so they are what threads share where that keeps all
    // busy, or where a step is too small to share.
    ThreadPool& pool = context_.pool;
    const int64_t parts =
        std::clamp<int64_t>(batch_ / kMinTaskRows, 1, ceil_div(pool.size(), options_.directions));
    const int64_t strands = parts * options_.directions;
    const int64_t step_work = batch_ * width_ * hidden_;
    const bool shares_strands = step_work < kMinThreadedWork
                                    ? steps_ * step_work >= kMinThreadedWork
                                    : strands >= pool.size();
    if (shares_strands) {
      pool.run(strands, [&](int64_t task, int) {
        run_strand({task / parts, split_evenly(batch_, parts, task % parts), ThreadPool::serial()});
      });
    } else {
      for (int64_t direction = 0; direction < options_.directions; ++direction) {
        run_strand({direction, {0, batch_}, pool});
      }
    }
    const std::array<const T*, 3> results{output_.data, hidden_state_.data, cell_state_.data};
    for (size_t index = 0; index < context_.outputs.size(); ++index) {
      context_.commit(results[index], index);
    }
  }

 private:
  int64_t length_of(int64_t item) const { return lengths_ != nullptr ? lengths_[item] : steps_; }

  const T* packed(RecurrentInput input, const T* constant) const {
    if (constant != nullptr) {
      return constant;
    }
    const Sizes& shape = context_.input(input).shape;
    T* result = context_.template scratch<T>(packing_.size(input, shape));
    if (context_.input(input).size() > 0) {
      packing_.pack(input, shape, context_.template read<T>(input), result);
    }
    return result;
  }

  /// Puts the input biases of all directions, which it returns, before those of the state.
  const T* arrange_biases() {
    const int64_t half = options_.directions * width_;
    const int64_t padded = 2 * half + math_.packed_size(1, 1);
    T* biases = context_.template scratch<T>(padded);
    std::fill_n(biases, padded, T{0});
    if (const T* given = context_.template read<T>(kRecurrentBias)) {
      for (int64_t part = 0; part < 2 * options_.directions; ++part) {
        std::copy_n(given + part * width_, width_, biases + part % 2 * half + part / 2 * width_);
      }
    }
    state_biases_ = biases + half;
    return biases;
  }

  void project(const T* weights, const T* biases) {
    const int64_t depth = context_.input(0).shape[2];
    const int64_t columns = options_.directions * width_;
    T* sums = context_.template scratch<T>(checked_multiply(steps_ * batch_, columns));
    math_.multiply(context_.pool, {.left = context_.template read<T>(0),
                                   .left_stride = depth,
                                   .rows = steps_ * batch_,
                                   .depth = depth,
                                   .packed = weights,
                                   .columns = columns,
                                   .output = sums,
                                   .output_stride = columns,
                                   .bias = biases});
    projected_ = options_.batch_first ? Rows<const T>{sums, columns, width_, steps_ * columns}
                                      : Rows<const T>{sums, batch_ * columns, width_, columns};
  }

  /// A state is updated where its last value is wanted. An empty sequence ends with zeros.
  Rows<T> initial_state(RecurrentInput input, size_t output) const {
    const int64_t size = options_.directions * batch_ * hidden_;
    T* data = output < context_.outputs.size() ? context_.template stage<T>(output)
                                               : context_.template scratch<T>(size);
    const Rows<T> state = options_.batch_first
                              ? Rows<T>{data, 0, hidden_, options_.directions * hidden_}
                              : Rows<T>{data, 0, batch_ * hidden_, hidden_};
    const T* given = context_.template read<T>(input);
    for (int64_t direction = 0; direction < options_.directions; ++direction) {
      for (int64_t item = 0; item < batch_; ++item) {
        T* row = state.at(0, direction, item);
        if (given != nullptr && length_of(item) > 0) {
          std::copy_n(given + (row - data), hidden_, row);
        } else {
          std::fill_n(row, hidden_, T{0});
        }
      }
    }
    return state;
  }

  // An item takes part in the steps below its length, so backward it starts late.
  void run_strand(const Strand& strand) const {
    const int64_t direction = strand.direction;
    const bool backward = options_.reverses && direction + 1 == options_.directions;
    int64_t longest = 0;
    for (int64_t item = strand.items.begin; item < strand.items.end; ++item) {
      longest = std::max(longest, length_of(item));
    }
    for (int64_t count = 0; count < steps_; ++count) {
      const int64_t step = backward ? steps_ - 1 - count : count;
      if (step < longest) {
        sum_gates(strand, step);
      }
      for (int64_t item = strand.items.begin; item < strand.items.end; ++item) {
        T* output = output_.at(step, direction, item);
        if (step < length_of(item)) {
          update_state(step, direction, item);
          std::copy_n(hidden_state_.at(0, direction, item), hidden_, output);
        } else {
          std::fill_n(output, hidden_, T{0});
        }
      }
    }
  }

  void sum_gates(const Strand& strand, int64_t step) const {
    const int64_t direction = strand.direction;
    const bool resets_sum = options_.cell == RecurrentCell::kGru && options_.linear_before_reset;
    Product<T> product{
        .left = hidden_state_.at(0, direction, strand.items.begin),
        .left_stride = hidden_state_.item_stride,
        .rows = strand.items.size(),
        .depth = hidden_,
        .packed = state_weights_.at(0, direction, 0),
        .columns = first_columns_,
        .output = gates_.at(0, direction, strand.items.begin),
        .output_stride = width_,
        .bias = state_biases_ + direction * width_,
        .addend = resets_sum ? nullptr : projected_.at(step, direction, strand.items.begin),
        .addend_stride = projected_.item_stride};
    math_.multiply(strand.pool, product);
    if (first_columns_ == width_) {
      return;
    }
    // The reset gate makes way for its product with the state, which the hidden gate reads.
    for (int64_t item = strand.items.begin; item < strand.items.end; ++item) {
      T* gates = gates_.at(0, direction, item);
      const T* state = hidden_state_.at(0, direction, item);
      open(options_.functions[direction][0], gates, 2 * hidden_);
      std::transform(state, state + hidden_, gates + hidden_, gates + hidden_, std::multiplies());
    }
    product.left = product.output + hidden_;
    product.left_stride = width_;
    product.packed += math_.packed_size(hidden_, first_columns_);
    product.columns = hidden_;
    product.output += first_columns_;
    product.bias += first_columns_;
    product.addend += first_columns_;
    math_.multiply(strand.pool, product);
  }

  void update_state(int64_t step, int64_t direction, int64_t item) const {
    T* gates = gates_.at(0, direction, item);
    T* state = hidden_state_.at(0, direction, item);
    if (options_.cell == RecurrentCell::kLstm) {
      update_lstm(direction, gates, cell_state_.at(0, direction, item), state);
    } else if (options_.cell == RecurrentCell::kGru) {
      update_gru(direction, gates, projected_.at(step, direction, item), state);
    } else {
      open(options_.functions[direction][0], gates, hidden_);
      std::copy_n(gates, hidden_, state);
    }
  }

  void update_gru(int64_t direction, T* gates, const T* projected, T* state) const {
    const int64_t count = hidden_;
    const T* update = gates;
    const T* reset = gates + count;
    T* candidate = gates + 2 * count;
    if (options_.linear_before_reset) {
      std::transform(gates, candidate, projected, gates, std::plus());
      open(options_.functions[direction][0], gates, 2 * count);
      for (int64_t i = 0; i < count; ++i) {
        candidate[i] = projected[2 * count + i] + reset[i] * candidate[i];
      }
    }
    open(options_.functions[direction][1], candidate, count);
    for (int64_t i = 0; i < count; ++i) {
      state[i] = (1 - update[i]) * candidate[i] + update[i] * state[i];
    }
  }

  void update_lstm(int64_t direction, T* gates, T* cell, T* state) const {
    const auto& [f, g, h] = options_.functions[direction];
    const int64_t count = hidden_;
    T* input = gates;
    T* output = gates + count;
    T* forget = gates + 2 * count;
    T* candidate = gates + 3 * count;
    const T* peepholes = peepholes_ != nullptr ? peepholes_ + direction * 3 * count : nullptr;
    if (peepholes != nullptr) {
      add_products(input, peepholes, cell, count);
      add_products(forget, peepholes + 2 * count, cell, count);
      open(f, input, count);
      open(f, forget, count);
    } else {
      open(f, gates, 3 * count);
    }
    open(g, candidate, count);
    if (options_.couples_input_and_forget) {
      std::transform(input, input + count, forget, [](T gate) { return 1 - gate; });
    }
    for (int64_t i = 0; i < count; ++i) {
      cell[i] = forget[i] * cell[i] + input[i] * candidate[i];
    }
    if (peepholes != nullptr) {
      add_products(output, peepholes + count, cell, count);
      open(f, output, count);
    }
    apply(h, cell, state, count);
    std::transform(state, state + count, output, state, std::multiplies());
  }

  /// Turns sums into gates. The clip bounds these sums only, and not an LSTM's cell.
  void open(const GateFunction& function, T* sums, int64_t count) const {
    if (options_.clip) {
      math_.activate({ActivationKind::kClamp, -*options_.clip, *options_.clip}, sums, sums, count);
    }
    apply(function, sums, sums, count);
  }

  void apply(const GateFunction& function, const T* input, T* output, int64_t count) const {
    if (function.formula == nullptr) {
      math_.activate(function.activation, input, output, count);
      return;
    }
    std::transform(input, input + count, output, [&](T x) {
      return static_cast<T>(
          function.formula(x, function.activation.alpha, function.activation.beta));
    });
  }

  KernelContext& context_;
  const DenseMath<T>& math_;
  const RecurrentOptions& options_;
  const RecurrentPacking<T> packing_;
  const int64_t steps_;
  const int64_t batch_;
  const int64_t hidden_;
  const int64_t width_;  // Of all gates of one direction.
  const int64_t first_columns_;
  const int64_t* const lengths_;
  const T* const peepholes_;
  const T* state_biases_ = nullptr;
  Rows<const T> state_weights_;
  Rows<const T> projected_;
  Rows<T> gates_;
  Rows<T> hidden_state_;
  Rows<T> cell_state_;
  Rows<T> output_;
};

}  // namespace

const int64_t* read_sequence_lengths(const KernelContext& context, int64_t steps) {
  const auto* lengths = context.read<int64_t>(kRecurrentLengths);
  const int64_t batch = lengths != nullptr ? context.input(kRecurrentLengths).size() : 0;
  for (const int64_t length : std::span(lengths, batch)) {
    require(length >= 0 && length <= steps, "expected sequence lengths from 0 to {}, found {}",
            steps, length);
  }
  return lengths;
}

template <class T>
void run_recurrent(KernelContext& context, const DenseMath<T>& math,
                   PackedRecurrentWeights<T> weights) {
  Network<T>(context, math, weights).run();
}

template void run_recurrent(KernelContext&, const DenseMath<float>&, PackedRecurrentWeights<float>);
template void run_recurrent(KernelContext&, const DenseMath<double>&,
                            PackedRecurrentWeights<double>);

}  // namespace tiercel
