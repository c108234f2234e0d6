// A compiled graph: a flat list of steps, with kernels chosen and memory assigned. It is immutable,
// and shared by all runs.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ops/backend.h"
#include "ops/generator.h"
#include "ops/movement.h"
#include "ops/op_def.h"
#include "ops/weight_store.h"

namespace tiercel {

struct ValuePlan {
  Type type;
  Place place = Place::kHost;
  /// The slot in which a step writes the value. Inputs, constants, views, lists of sizes and
  /// structured values have none.
  int slot = kAbsent;
  /// A part of a Concat that is written in place lies within the whole.
  int64_t byte_offset = 0;
  int64_t pitch = 0;
  /// Null for a constant that only kernels which packed it read.
  const void* constant = nullptr;
};

/// Memory that holds several values, one after another.
struct Slot {
  Place place = Place::kHost;
  /// A late slot is a buffer that grows when a step needs it to. The others are sized when a run
  /// starts, each for the largest of its values, and but for `output_slots` are cut from an arena.
  bool late = false;
  std::vector<ValueId> values = {};
};

class LineKernel;
struct Program;

struct Step {
  const OpDef* definition;
  Origin origin;
  Attributes attributes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// Null for a view.
  std::unique_ptr<Kernel> kernel;
  /// Whether its sizes may change although those of the program's inputs do not.
  bool late = false;
  bool flushes_denormals = false;
  /// How many steps, from this one on, may run depth first. What they read from outside stays as it
  /// is until the last has run.
  size_t banded_steps = 1;
  /// The kernel again, if the step is one of those.
  const LineKernel* line_kernel = nullptr;
  /// The inputs whose shapes, or elements that the shape rule reads, only a run can tell.
  std::vector<size_t> watched_inputs = {};
  /// Who does its work.
  Place place = Place::kHost;
  /// As in Node.
  std::string_view fallback = {};
  /// The branches of an If or the body of a Loop.
  std::vector<std::shared_ptr<const Program>> subprograms = {};

  /// Whether it writes out the values of size expressions. A frame keeps those from run to run.
  bool lists_sizes() const { return definition->name == kSizesOp && place == Place::kHost; }
  bool is_parameter(size_t input) const {
    return static_cast<int>(input) >= definition->first_parameter;
  }
};

/// What has to be worked out again when one size expression changes its value.
struct SizeUse {
  struct Axis {
    ValueId value;
    uint32_t index;
  };

  size_t expression;
  /// Of early values.
  std::vector<Axis> axes = {};
  std::vector<uint32_t> steps = {};
  std::vector<uint32_t> slots = {};
};

inline uint64_t next_program_serial() {
  static std::atomic<uint64_t> count = 0;
  return count++;
}

struct Program {
  /// Tells it from every other, which its address does not once it is freed.
  uint64_t serial = next_program_serial();
  std::shared_ptr<const DimPool> dims;
  std::shared_ptr<const WeightStore> weights;
  /// Null if everything is on the host.
  Backend* device = nullptr;
  std::vector<ValuePlan> values;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<SizeUse> size_uses;
  /// The stretches of steps that only queue work on the device, and the same work as long as the
  /// inputs' sizes stay. In order.
  std::vector<Range> replayable;
  std::vector<ValueId> inputs;
  /// No output is, or is a view of, an input tensor.
  std::vector<ValueId> outputs;
  /// For each output, the slot that holds nothing else, so that the caller's memory can stand in
  /// for it. kAbsent if there is none.
  std::vector<int> output_slots;
  /// The values that are sequences, maps or optionals.
  std::vector<ValueId> structured;

  Memory& memory(Place place) const {
    return place == Place::kHost ? host_memory() : device->memory();
  }

  /// Whether users are told that a step is the device's. A copy is, in either direction.
  bool involves_device(const Step& step) const {
    const Place place = step.kernel ? step.place : values[step.outputs[0]].place;
    return place != Place::kHost || step.definition->name == kTransferOp;
  }
};

}  // namespace tiercel
