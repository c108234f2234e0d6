// Collects the values that the iterations of a Loop give for one of its outputs.
#pragma once

#include <cstddef>
#include <vector>

#include "ops/control_flow.h"
#include "ops/kernel.h"
#include "ops/stream.h"

namespace tiercel {

class Stack {
 public:
  void reset(Stacking stacking);
  /// The stack is on the host, wherever `value` lies.
  void push(Stream* stream, const Operand& value);

  /// The shape that a value would have had, for a stack that gets none.
  void assume_shape(const Sizes& shape) { shape_ = shape; }

  void move_to(Operand& output, ThreadPool& pool);

 private:
  Stacking stacking_;
  int64_t count_ = 0;
  Sizes shape_;
  /// For the capacity of `bytes_`.
  MemoryCharge charge_;
  std::vector<std::byte> bytes_;
  std::vector<Value> elements_;
};

}  // namespace tiercel
