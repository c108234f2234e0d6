// A Frame's sizes and memory. Its executor is in frame_steps.cc and frame_plans.cc.
#include "runtime/frame.h"

#include <algorithm>
#include <array>

namespace tiercel {
namespace {

// Equal tensors a multiple of 4 KiB apart would fight over cache sets, and their loads and stores
// would seem to the processor to alias.
constexpr int64_t kSlotStagger = 5 * kAlignment;

/// With a pitch, the bytes of as many whole rows.
int64_t spanned_bytes(const Operand& operand) {
  Sizes shape = operand.shape;
  if (operand.pitch != 0) {
    shape.back() = operand.pitch;
  }
  return byte_count(operand.dtype, shape);
}

}  // namespace

Frame::Frame(const Program& program)
    : program_(program),
      operands_(program.values.size()),
      steps_(program.steps.size()),
      sightings_(program.steps.size()),
      dim_values_(program.dims->size()),
      used_sizes_(program.size_uses.size()),
      slots_(program.slots.size()),
      value_bytes_(program.values.size()),
      replays_(program.replayable.size()),
      wanted_outputs_(program.outputs.size(), true) {
  arenas_.emplace_back(host_memory());
  if (program.device != nullptr) {
    arenas_.emplace_back(program.device->memory());
  }
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    own_buffers_.emplace_back(program.memory(program.slots[slot].place));
    slots_[slot].in_arena = !program.slots[slot].late;
  }
  // The caller's memory usually stands in for these, and then they need none.
  for (const int slot : program.output_slots) {
    if (slot != kAbsent) {
      slots_[slot].in_arena = false;
    }
  }
  changed_uses_.reserve(program.size_uses.size());
  set_up_values();
  set_up_steps();
}

// Sizes that are expressions start as 0, as their entries in `dim_values_` do.
void Frame::set_up_values() {
  for (size_t id = 0; id < operands_.size(); ++id) {
    const ValuePlan& plan = program_.values[id];
    Operand& operand = operands_[id];
    operand.dtype = plan.type.is_tensor() ? plan.type.dtype : DType::kUndefined;
    operand.data = const_cast<void*>(plan.constant);
    operand.pitch = plan.pitch;
    operand.place = plan.place;
    if (plan.slot != kAbsent && program_.slots[plan.slot].late) {
      operand.growable = &own_buffers_[plan.slot];
    }
    if (plan.type.is_early()) {
      for (const Dim dim : *plan.type.shape) {
        operand.shape.push_back(dim.is_number() ? std::max<int64_t>(dim.number(), 0) : 0);
      }
    }
  }
}

void Frame::set_up_steps() {
  size_t inputs = 0;
  size_t outputs = 0;
  size_t listed = 0;
  for (const Step& step : program_.steps) {
    inputs += step.inputs.size();
    outputs += step.outputs.size();
    listed += step.lists_sizes() ? operands_[step.outputs[0]].size() : 0;
  }
  // None of these may move once a step refers to it.
  step_inputs_.reserve(inputs);
  step_outputs_.reserve(outputs);
  pointings_.reserve(outputs);
  listed_sizes_.resize(listed);
  int64_t* next_list = listed_sizes_.data();
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = program_.steps[i];
    for (const ValueId input : step.inputs) {
      step_inputs_.push_back(input == kAbsent ? nullptr : &operands_[input]);
    }
    for (const ValueId output : step.outputs) {
      step_outputs_.push_back(&operands_[output]);
    }
    const size_t first_pointing = pointings_.size();
    set_up_pointings(step);
    steps_[i] = {.inputs = std::span(step_inputs_).last(step.inputs.size()),
                 .outputs = std::span(step_outputs_).last(step.outputs.size()),
                 .pointings = std::span(pointings_).subspan(first_pointing),
                 .watches = step.late || !step.watched_inputs.empty(),
                 .leads_bands = step.banded_steps > 1,
                 .flushes_denormals = step.flushes_denormals,
                 .roams = !step.kernel && program_.device != nullptr};
    if (step.lists_sizes()) {
      Operand& list = operands_[step.outputs[0]];
      list.data = std::exchange(next_list, next_list + list.size());
    }
  }
}

void Frame::set_up_pointings(const Step& step) {
  if (!step.kernel) {
    pointings_.push_back({&operands_[step.outputs[0]].data, &operands_[step.inputs[0]].data, 0});
    return;
  }
  for (const ValueId output : step.outputs) {
    const ValuePlan& plan = program_.values[output];
    if (plan.slot != kAbsent && operands_[output].growable == nullptr) {
      pointings_.push_back({&operands_[output].data, &slots_[plan.slot].address, plan.byte_offset});
    }
  }
}

void Frame::set_input(size_t index, const Operand& value) {
  const ValueId input = program_.inputs[index];
  const bool is_resized = operands_[input].shape != value.shape;
  operands_[input].alias(value);
  if (is_resized) {
    read_input_sizes(input);
  }
}

void Frame::read_input_sizes(ValueId input) {
  const std::optional<Dims>& dims = program_.values[input].type.shape;
  if (!dims) {
    return;
  }
  const Sizes& sizes = operands_[input].shape;
  if (!std::equal(dims->begin(), dims->end(), sizes.begin(), sizes.end(), may_equal)) {
    fail(ErrorCode::kInternal, "an input compiled for {} has the shape {}", *dims, sizes);
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (const Dim dim = (*dims)[axis]; !dim.is_number()) {
      dim_values_[dim.expression()->index] = sizes[axis];
    }
  }
  inputs_resized_ = true;
}

void Frame::prepare() {
  for (const ValueId output : program_.outputs) {
    operands_[output].pitch = 0;
  }
  if (std::exchange(inputs_resized_, false) || !laid_out_) {
    // Until this succeeds, what was laid out may be for other sizes than those in `dim_values_`.
    const bool was_laid_out = std::exchange(laid_out_, false);
    std::ranges::for_each(replays_, &Replays::clear);
    program_.dims->evaluate(dim_values_);
    spread_sizes(!was_laid_out);
    lay_out_arenas();
    laid_out_ = true;
  }
  for (const int slot : program_.output_slots) {
    if (slot != kAbsent) {
      slots_[slot].address = nullptr;
    }
  }
  outputs_housed_ = false;
}

// This takes time for what has changed alone. From token to token, that is little of a decoder.
void Frame::spread_sizes(bool everywhere) {
  changed_uses_.clear();
  for (size_t i = 0; i < used_sizes_.size(); ++i) {
    const SizeUse& use = program_.size_uses[i];
    const int64_t size = dim_values_[use.expression];
    if (std::exchange(used_sizes_[i], size) == size && !everywhere) {
      continue;
    }
    changed_uses_.push_back(&use);
    for (const auto [value, axis] : use.axes) {
      // A negative size means that the inputs do not fit, which the step's shape rule will say.
      operands_[value].shape[axis] = std::max<int64_t>(size, 0);
    }
    for (const uint32_t step : use.steps) {
      steps_[step].stale = true;
    }
    for (const uint32_t slot : use.slots) {
      slots_[slot].stale = true;
    }
  }
  const auto measure = [&](ValueId value) {
    if (program_.values[value].slot != kAbsent) {
      value_bytes_[value] = spanned_bytes(operands_[value]);
    }
  };
  for (ValueId value = 0; everywhere && value < std::ssize(operands_); ++value) {
    measure(value);
  }
  for (const SizeUse* use : changed_uses_) {
    for (const SizeUse::Axis& axis : use->axes) {
      measure(axis.value);
    }
  }
}

void Frame::lay_out_arenas() {
  const auto room_for = [](const SlotState& slot) {
    return slot.in_arena ? checked_add(slot.bytes, kSlotStagger) / kAlignment * kAlignment : 0;
  };
  std::array<int64_t, 2> totals{};
  for (size_t index = 0; index < slots_.size(); ++index) {
    SlotState& slot = slots_[index];
    if (std::exchange(slot.stale, false)) {
      slot.bytes = 0;
      for (const ValueId value : program_.slots[index].values) {
        slot.bytes = std::max(slot.bytes, value_bytes_[value]);
      }
    }
    int64_t& total = totals[static_cast<size_t>(program_.slots[index].place)];
    total = checked_add(total, room_for(slot));
  }
  std::array<std::byte*, 2> next{};
  for (size_t place = 0; place < arenas_.size(); ++place) {
    next[place] = arenas_[place].reserve(totals[place]);
  }
  for (size_t index = 0; index < slots_.size(); ++index) {
    std::byte*& address = next[static_cast<size_t>(program_.slots[index].place)];
    slots_[index].address = std::exchange(address, address + room_for(slots_[index]));
  }
}

void Frame::house_outputs() {
  for (const int slot : program_.output_slots) {
    if (slot != kAbsent && slots_[slot].address == nullptr) {
      slots_[slot].address = own_buffers_[slot].reserve(slots_[slot].bytes);
    }
  }
  outputs_housed_ = true;
}

// If the inputs do not fit, an output that is a view may be smaller than what is written to its
// slot before the view's shape rule can say so.
bool Frame::can_redirect(size_t index) const {
  const int slot = program_.output_slots[index];
  return slot != kAbsent && output(index).dtype != DType::kString &&
         slots_[slot].bytes == output(index).byte_size();
}

void Frame::redirect(size_t output, void* memory, int64_t pitch) {
  operands_[program_.outputs[output]].pitch = pitch;
  slots_[program_.output_slots[output]].address = memory;
}

void Frame::want(size_t output, bool wanted) {
  wanted_changed_ = wanted_changed_ || wanted_outputs_[output] != wanted;
  wanted_outputs_[output] = wanted;
}

void Frame::mark_needed_steps() {
  needed_values_.assign(operands_.size(), false);
  for (size_t i = 0; i < wanted_outputs_.size(); ++i) {
    if (wanted_outputs_[i]) {
      needed_values_[program_.outputs[i]] = true;
    }
  }
  for (size_t i = steps_.size(); i-- > 0;) {
    const Step& step = program_.steps[i];
    steps_[i].needed = std::any_of(step.outputs.begin(), step.outputs.end(),
                                   [&](ValueId output) { return needed_values_[output]; });
    for (const ValueId input : step.inputs) {
      if (input != kAbsent && steps_[i].needed) {
        needed_values_[input] = true;
      }
    }
  }
  wanted_changed_ = false;
  std::ranges::for_each(replays_, &Replays::clear);
}

void Frame::release_structured() {
  for (const ValueId id : program_.structured) {
    operands_[id].structured = {};
  }
}

}  // namespace tiercel
