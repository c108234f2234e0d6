#include "compile/size_uses.h"

namespace tiercel {
namespace {

class UseFinder {
 public:
  explicit UseFinder(Program& program)
      : program_(program),
        use_of_(program.dims->size(), kAbsent),
        listers_(program.values.size()) {}

  void find() {
    for (ValueId id = 0; id < std::ssize(program_.values); ++id) {
      const std::span<const Dim> shape = early_shape(id);
      for (uint32_t axis = 0; axis < shape.size(); ++axis) {
        if (!shape[axis].is_number()) {
          use_of(shape[axis]).axes.push_back({id, axis});
        }
      }
    }
    for (uint32_t slot = 0; slot < program_.slots.size(); ++slot) {
      for (const ValueId id : program_.slots[slot].values) {
        note(early_shape(id), &SizeUse::slots, slot);
      }
    }
    for (uint32_t index = 0; index < program_.steps.size(); ++index) {
      note_step(index);
    }
  }

 private:
  std::span<const Dim> early_shape(ValueId id) const {
    const Type& type = program_.values[id].type;
    return type.is_early() ? std::span<const Dim>(*type.shape) : std::span<const Dim>();
  }

  static std::span<const Dim> listed_by(const Step& step) {
    return step.attributes.get<std::vector<Dim>>("contents");
  }

  SizeUse& use_of(Dim dim) {
    int& use = use_of_[dim.expression()->index];
    if (use == kAbsent) {
      use = static_cast<int>(program_.size_uses.size());
      program_.size_uses.push_back({dim.expression()->index});
    }
    return program_.size_uses[use];
  }

  /// Items must come in order, which keeps each from being listed twice.
  void note(std::span<const Dim> dims, std::vector<uint32_t> SizeUse::*list, uint32_t item) {
    for (const Dim dim : dims) {
      if (dim.is_number()) {
        continue;
      }
      std::vector<uint32_t>& items = use_of(dim).*list;
      if (items.empty() || items.back() != item) {
        items.push_back(item);
      }
    }
  }

  // What the simplifier knows of a computed parameter counts for nothing here: it is watched.
  void note_step(uint32_t index) {
    Step& step = program_.steps[index];
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const ValueId input = step.inputs[i];
      if (input == kAbsent) {
        continue;
      }
      note(early_shape(input), &SizeUse::steps, index);
      const ValuePlan& value = program_.values[input];
      const bool is_packed = step.kernel && in_mask(step.kernel->traits().packed_inputs, i);
      const bool may_vary = step.is_parameter(i) && value.constant == nullptr && !is_packed;
      if (may_vary && listers_[input] != nullptr) {
        note(listed_by(*listers_[input]), &SizeUse::steps, index);
      } else if (may_vary || !value.type.is_early()) {
        step.watched_inputs.push_back(i);
      }
    }
    for (const ValueId output : step.outputs) {
      note(early_shape(output), &SizeUse::steps, index);
    }
    if (step.lists_sizes()) {
      listers_[step.outputs[0]] = &step;
      note(listed_by(step), &SizeUse::steps, index);
    }
  }

  Program& program_;
  /// By expression.
  std::vector<int> use_of_;
  /// By value. Null unless it is a list of sizes.
  std::vector<const Step*> listers_;
};

}  // namespace

void find_size_uses(Program& program) { UseFinder(program).find(); }

}  // namespace tiercel
