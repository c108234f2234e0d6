#include "compile/memory_plan.h"

#include <algorithm>
#include <limits>
#include <map>

#include "compile/nesting.h"
#include "ops/part.h"

namespace tiercel {
namespace {

constexpr size_t kForever = std::numeric_limits<size_t>::max();
// What free sizes are taken to be when choosing a slot of a fitting size. Any guess is correct.
constexpr int64_t kGuessedSize = 64;

/// Memory with one life: a value, its views and parts, and what is computed in place of it.
struct Storage {
  ValueId value;
  size_t first_step;
  size_t last_step;
  int slot = kAbsent;
};

KernelTraits traits_of(const Step& step) {
  return step.kernel ? step.kernel->traits() : KernelTraits{};
}

class Planner {
 public:
  explicit Planner(Program& program)
      : program_(program),
        values_(program.values),
        roots_(nest_values(program)),
        storage_of_(values_.size(), kAbsent),
        is_part_(values_.size()) {}

  void plan() {
    find_storages();
    assign_slots();
    for (const Step& step : program_.steps) {
      for (const ValueId output : step.outputs) {
        values_[output].slot = step.kernel ? slot_of(output) : kAbsent;
        if (values_[output].pitch != 0) {
          program_.slots[values_[output].slot].values.push_back(output);
        }
      }
    }
    std::vector<bool> claimed(program_.slots.size());
    for (const ValueId output : program_.outputs) {
      const int slot = slot_of(output);
      const bool usable = slot != kAbsent && values_[output].type.is_early() &&
                          !program_.slots[slot].late && !claimed[slot];
      program_.output_slots.push_back(usable ? slot : kAbsent);
      if (usable) {
        claimed[slot] = true;
      }
    }
  }

 private:
  int slot_of(ValueId id) const {
    const int storage = storage_of_[roots_[id]];
    return storage == kAbsent ? kAbsent : storages_[storage].slot;
  }

  /// The last step that needs each root's memory.
  std::vector<size_t> find_last_uses() {
    std::vector<size_t> last_uses(values_.size());
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      const Step& step = program_.steps[index];
      if (!step.kernel) {
        roots_[step.outputs[0]] = roots_[step.inputs[0]];
        is_part_[step.outputs[0]] = step.definition->name == kPartOp || is_part_[step.inputs[0]];
      }
      for (const auto* ids : {&step.inputs, &step.outputs}) {
        for (const ValueId id : *ids) {
          if (id != kAbsent) {
            last_uses[roots_[id]] = index;
          }
        }
      }
    }
    keep_inputs_of_bands(last_uses);
    for (const ValueId output : program_.outputs) {
      last_uses[roots_[output]] = kForever;
    }
    return last_uses;
  }

  /// In bands, the last step writes while the others still read. So what they read from outside
  /// outlives it, and it can take the place of none of that.
  void keep_inputs_of_bands(std::vector<size_t>& last_uses) const {
    for (size_t first = 0; first < program_.steps.size(); ++first) {
      const size_t end = first + program_.steps[first].banded_steps;
      for (size_t index = first; index + 1 < end; ++index) {
        const std::vector<ValueId>& inputs = program_.steps[index].inputs;
        for (size_t i = index == first ? 0 : 1; i < inputs.size(); ++i) {
          if (inputs[i] != kAbsent) {
            last_uses[roots_[inputs[i]]] = std::max(last_uses[roots_[inputs[i]]], end);
          }
        }
      }
    }
  }

  /// The storage of an input that the step's first output may be written over, or kAbsent.
  int overwritable_storage(const Step& step, size_t index) const {
    const ValuePlan& output = values_[step.outputs[0]];
    const auto storage_of = [&](ValueId id) {
      return id == kAbsent ? kAbsent : storage_of_[roots_[id]];
    };
    for (size_t i = 0; i < step.inputs.size() && !step.late; ++i) {
      const int storage = storage_of(step.inputs[i]);
      if (storage == kAbsent || !in_mask(traits_of(step).overwritable_inputs, i)) {
        continue;
      }
      const ValuePlan& input = values_[step.inputs[i]];
      const auto readers = std::count_if(step.inputs.begin(), step.inputs.end(),
                                         [&](ValueId id) { return storage_of(id) == storage; });
      if (readers == 1 && storages_[storage].last_step == index && input.pitch == 0 &&
          !is_part_[step.inputs[i]] && values_[storages_[storage].value].type.is_early() &&
          input.place == output.place && input.type.is_same_tensor_type(output.type)) {
        return storage;
      }
    }
    return kAbsent;
  }

  void find_storages() {
    const std::vector<size_t> last_uses = find_last_uses();
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      const Step& step = program_.steps[index];
      for (const ValueId output : step.outputs) {
        const ValueId root = roots_[output];
        if (!step.kernel || step.lists_sizes() || !values_[output].type.is_tensor() ||
            storage_of_[root] != kAbsent) {
          continue;
        }
        const bool may_overwrite = root == output && output == step.outputs[0];
        int storage = may_overwrite ? overwritable_storage(step, index) : kAbsent;
        if (storage == kAbsent) {
          storage = static_cast<int>(storages_.size());
          storages_.push_back({root, index, index});
        }
        storages_[storage].last_step = last_uses[root];
        storage_of_[root] = storage;
      }
    }
  }

  /// Gives each storage the smallest free slot that is large enough, or else the largest.
  void assign_slots() {
    std::vector<int64_t> guesses(program_.dims->size(), kGuessedSize);
    program_.dims->evaluate(guesses);
    using BySize = std::multimap<double, int>;
    std::map<std::pair<Place, bool>, BySize> free_slots;
    std::multimap<size_t, int> busy_until;
    std::vector<double> slot_sizes;
    for (Storage& storage : storages_) {
      while (!busy_until.empty() && busy_until.begin()->first < storage.first_step) {
        const int slot = busy_until.extract(busy_until.begin()).mapped();
        free_slots[{program_.slots[slot].place, program_.slots[slot].late}].emplace(
            slot_sizes[slot], slot);
      }
      const ValuePlan& value = values_[storage.value];
      const bool late = !value.type.is_early();
      double size = bit_width(value.type.dtype);
      for (const Dim dim : late ? Dims{} : *value.type.shape) {
        size =
            std::min(size * static_cast<double>(std::max<int64_t>(dim.evaluate(guesses), 0)), 1e30);
      }
      BySize& candidates = free_slots[{value.place, late}];
      if (candidates.empty() || storage.last_step == kForever) {
        storage.slot = static_cast<int>(program_.slots.size());
        program_.slots.push_back({value.place, late});
        slot_sizes.push_back(0);
      } else {
        const auto fitting = candidates.lower_bound(size);
        storage.slot =
            candidates.extract(fitting != candidates.end() ? fitting : std::prev(fitting)).mapped();
      }
      slot_sizes[storage.slot] = std::max(slot_sizes[storage.slot], size);
      program_.slots[storage.slot].values.push_back(storage.value);
      busy_until.emplace(storage.last_step, storage.slot);
    }
  }

  Program& program_;
  std::vector<ValuePlan>& values_;
  /// For a view or a part of a wider value, the value whose memory it is; for others, itself.
  std::vector<ValueId> roots_;
  /// By root. Inputs, constants and sequences have none.
  std::vector<int> storage_of_;
  /// Whether a value is a view that may start later than its root does.
  std::vector<bool> is_part_;
  std::vector<Storage> storages_;
};

}  // namespace

void plan_memory(Program& program) { Planner(program).plan(); }

}  // namespace tiercel
