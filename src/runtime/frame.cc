// A Frame's sizes and memory. Its executor is in frame_steps.cc.
#include "runtime/frame.h"

#include <algorithm>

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
      dim_values_(program.dims->size()),
      slot_offsets_(program.slots.size()),
      slot_bytes_(program.slots.size()),
      slot_addresses_(program.slots.size()),
      replays_(program.replayable.size()),
      wanted_outputs_(program.outputs.size(), true) {
  arenas_.emplace_back(host_memory());
  if (program.device != nullptr) {
    arenas_.emplace_back(program.device->memory());
  }
  for (const Slot& slot : program.slots) {
    late_slots_.emplace_back(program.memory(slot.place));
  }
  for (size_t id = 0; id < operands_.size(); ++id) {
    const ValuePlan& plan = program.values[id];
    Operand& operand = operands_[id];
    operand.dtype = plan.type.is_tensor() ? plan.type.dtype : DType::kUndefined;
    operand.data = const_cast<void*>(plan.constant);
    operand.pitch = plan.pitch;
    operand.place = plan.place;
    if (plan.slot != kAbsent && program.slots[plan.slot].late) {
      operand.growable = &late_slots_[plan.slot];
    }
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const ValueId input : program.steps[i].inputs) {
      steps_[i].inputs.push_back(input == kAbsent ? nullptr : &operands_[input]);
    }
    for (const ValueId output : program.steps[i].outputs) {
      steps_[i].outputs.push_back(&operands_[output]);
    }
  }
}

void Frame::set_input(size_t index, const Operand& value) {
  operands_[program_.inputs[index]].alias(value);
}

bool Frame::read_input_sizes() {
  bool changed = false;
  for (const ValueId input : program_.inputs) {
    const std::optional<Dims>& dims = program_.values[input].type.shape;
    const Sizes& sizes = operands_[input].shape;
    for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
      const Dim dim = (*dims)[axis];
      if (sizes.size() != dims->size() || !may_equal(dim, sizes[axis])) {
        fail(ErrorCode::kInternal, "an input compiled for {} has the shape {}", *dims, sizes);
      }
      if (!dim.is_number()) {
        changed |= std::exchange(dim_values_[dim.expression()->index], sizes[axis]) != sizes[axis];
      }
    }
  }
  return changed;
}

void Frame::prepare() {
  // Until this succeeds, what was laid out may be for other sizes than those in `dim_values_`.
  const bool was_laid_out = std::exchange(laid_out_, false);
  if (read_input_sizes() || !was_laid_out) {
    ++epoch_;
    std::ranges::for_each(replays_, &Replays::clear);
    program_.dims->evaluate(dim_values_);
    lay_out_arenas();
  }
  laid_out_ = true;
  for (size_t slot = 0; slot < slot_addresses_.size(); ++slot) {
    const auto place = static_cast<size_t>(program_.slots[slot].place);
    slot_addresses_[slot] = arenas_[place].data() + slot_offsets_[slot];
  }
}

void Frame::lay_out_arenas() {
  for (size_t id = 0; id < operands_.size(); ++id) {
    const Type& type = program_.values[id].type;
    if (type.is_early()) {
      Sizes& shape = operands_[id].shape;
      shape.resize(type.shape->size());
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        // A negative size means that the inputs do not fit, which the step's shape rule will say.
        shape[axis] = std::max<int64_t>((*type.shape)[axis].evaluate(dim_values_), 0);
      }
    }
  }
  std::array<int64_t, 2> totals{};
  for (size_t index = 0; index < program_.slots.size(); ++index) {
    const Slot& slot = program_.slots[index];
    if (!slot.late) {
      int64_t bytes = 0;
      for (const ValueId value : slot.values) {
        bytes = std::max(bytes, spanned_bytes(operands_[value]));
      }
      int64_t& total = totals[static_cast<size_t>(slot.place)];
      slot_offsets_[index] = total;
      slot_bytes_[index] = bytes;
      total = checked_add(total, checked_add(bytes, kSlotStagger) / kAlignment * kAlignment);
    }
  }
  for (size_t place = 0; place < arenas_.size(); ++place) {
    arenas_[place].reserve(totals[place]);
  }
}

// If the inputs do not fit, an output that is a view may be smaller than what is written to its
// slot before the view's shape rule can say so.
bool Frame::can_redirect(size_t index) const {
  const int slot = program_.output_slots[index];
  return slot != kAbsent && output(index).dtype != DType::kString &&
         slot_bytes_[slot] == output(index).byte_size();
}

void Frame::redirect(size_t output, void* memory) {
  slot_addresses_[program_.output_slots[output]] = static_cast<std::byte*>(memory);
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
