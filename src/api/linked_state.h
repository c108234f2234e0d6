// The tensor that a binding carries from an output of one run to an input of the next.
#pragma once

#include "compile/growth.h"
#include "ops/operand.h"

namespace tiercel {

/// A run reads the state and writes its successor: behind it in the same block if the program only
/// appends, and else into a second block. Nothing else refers to either, and they only grow.
///
/// `growth` is null unless the program can append to the linked input.
class LinkedState {
 public:
  /// `input` is numbered as the Session does, and `device` is the Session's.
  LinkedState(size_t input, Device device) : input_(input), device_(device) {}

  size_t input() const { return input_; }
  /// False until a run is committed, and after `forget`.
  bool is_set() const { return is_set_; }
  const Sizes& shape() const { return current_.tensor.shape; }

  /// The state, in a form that the program can read.
  const Operand& feed(const Growth* growth);

  /// Finds memory for a run's `result`. `bound` is the input's value while the state is not set.
  const Operand& aim(const Operand& result, const Growth* growth, const Value& bound);
  /// What `aim` last gave.
  const Operand& target() const { return target_; }

  /// Makes the target the state.
  void commit();
  /// Keeps the memory.
  void forget();

  /// A dense copy on the CPU.
  Tensor copy() const;

 private:
  struct Block {
    Buffer buffer;
    int64_t bytes = 0;
    Operand tensor;
    /// For a cache: its axis, and how long that can get here. Else 0.
    size_t axis = 0;
    int64_t capacity = 0;
  };

  Memory& memory_at(Place place) const;
  /// Lays the spare block out for a dense tensor like `model`, with room for at least `bytes`.
  void reserve_spare(const Operand& model, int64_t bytes);
  void reserve_cache(const Operand& result, size_t axis, int64_t past_length);
  bool has_room_for(const Operand& result, size_t axis) const;
  void copy_to_host(void* dense) const;

  size_t input_;
  Device device_;
  bool is_set_ = false;
  bool is_in_place_ = false;
  Block current_;
  Block spare_;
  Operand target_;
};

}  // namespace tiercel
