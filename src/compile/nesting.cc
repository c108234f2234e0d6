// The copying steps stay in the program. They check the shapes, and find their parts in place.
#include "compile/nesting.h"

#include <algorithm>

namespace tiercel {
namespace {

/// Narrower parts are copied out, since their readers would use little of each cache line.
constexpr int64_t kNarrowestViewBytes = 64;

/// An empty tensor may have so many more that their offsets would overflow.
constexpr int64_t kMostColumns = int64_t{1} << 40;

/// Where a value lies in the one round it.
struct Nest {
  ValueId parent = kAbsent;
  int64_t first_column = 0;
};

/// The one element of a Slice's parameter, if it is a known number.
std::optional<int64_t> single_number(const Program& program, const Step& step, size_t input) {
  if (input >= step.inputs.size() || step.inputs[input] == kAbsent) {
    return std::nullopt;
  }
  const std::optional<Dims>& contents = program.values[step.inputs[input]].type.contents;
  const bool is_known = contents && contents->size() == 1 && all_numbers(*contents);
  return is_known ? std::optional((*contents)[0].number()) : std::nullopt;
}

class Nester {
 public:
  explicit Nester(Program& program)
      : program_(program),
        values_(program.values),
        nests_(values_.size()),
        writers_(values_.size()),
        dense_readers_(values_.size()) {
    for (const Step& step : program.steps) {
      note_uses(step);
    }
    for (const ValueId output : program.outputs) {
      ++dense_readers_[output];
    }
  }

  std::vector<ValueId> nest() {
    for (const Step& step : program_.steps) {
      if (step.definition->name == "Concat" && has_fixed_columns(step, step.outputs[0])) {
        nest_in_concat(step);
      }
    }
    for (const Step& step : program_.steps) {
      const std::string_view op = step.definition->name;
      if ((op == "Split" || op == "Slice") && has_fixed_columns(step, step.inputs[0]) &&
          writers_[step.inputs[0]] != nullptr) {
        op == "Split" ? nest_split(step) : nest_slice(step);
      }
    }
    std::vector<ValueId> roots(values_.size(), kAbsent);
    for (ValueId id = 0; id < std::ssize(values_); ++id) {
      resolve(id, roots);
    }
    return roots;
  }

 private:
  void note_uses(const Step& step) {
    const uint32_t pitched = step.kernel ? step.kernel->traits().pitched_inputs : 0;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i] != kAbsent && !in_mask(pitched, i)) {
        ++dense_readers_[step.inputs[i]];
      }
    }
    for (const ValueId output : step.outputs) {
      writers_[output] = step.lists_sizes() ? nullptr : step.kernel.get();
    }
  }

  bool has_fixed_columns(const Step& step, ValueId whole) const {
    const std::optional<Dims>& shape = values_[whole].type.shape;
    return !step.late && values_[whole].place == Place::kHost && !shape->empty() &&
           shape->back().is_number() && shape->back().number() <= kMostColumns;
  }

  int64_t columns(ValueId id) const { return values_[id].type.shape->back().number(); }

  bool is_last_axis(int64_t axis, ValueId id) const {
    const size_t rank = values_[id].type.shape->size();
    return normalize_axis(axis, rank) + 1 == rank;
  }

  bool is_free_to_nest(ValueId id, int dense_readers) const {
    return nests_[id].parent == kAbsent && dense_readers_[id] == dense_readers &&
           writers_[id] != nullptr && writers_[id]->traits().pitched_output &&
           values_[id].type.shape->back().is_number();
  }

  /// The parts' other sizes need not be known to agree: the slot has room for each part's rows.
  void nest_in_concat(const Step& step) {
    if (!is_last_axis(step.attributes.get<int64_t>("axis"), step.outputs[0])) {
      return;
    }
    int64_t position = 0;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      // Even a Concat that needs its parts dense leaves alone one that is in place.
      const int own_uses = in_mask(step.kernel->traits().pitched_inputs, i) ? 0 : 1;
      if (is_free_to_nest(step.inputs[i], own_uses)) {
        nests_[step.inputs[i]] = {step.outputs[0], position};
      }
      position += columns(step.inputs[i]);
    }
  }

  void nest_view(ValueId part, Nest nest) {
    if (is_free_to_nest(part, 0) &&
        columns(part) >= kNarrowestViewBytes / element_size(values_[part].type.dtype)) {
      nests_[part] = nest;
    }
  }

  void nest_split(const Step& step) {
    const auto is_fixed = [&](ValueId part) { return has_fixed_columns(step, part); };
    if (!is_last_axis(step.attributes.integer("axis", 0), step.inputs[0]) ||
        !std::ranges::all_of(step.outputs, is_fixed)) {
      return;
    }
    int64_t position = 0;
    for (const ValueId part : step.outputs) {
      nest_view(part, {step.inputs[0], position});
      position += columns(part);
    }
  }

  void nest_slice(const Step& step) {
    const ValueId whole = step.inputs[0];
    const std::optional<int64_t> start = single_number(program_, step, 1);
    const std::optional<int64_t> axis = single_number(program_, step, 3);
    const bool has_steps = step.inputs.size() > 4 && step.inputs[4] != kAbsent;
    if (start && *start >= 0 && axis && is_last_axis(*axis, whole) &&
        (!has_steps || single_number(program_, step, 4) == 1)) {
      nest_view(step.outputs[0], {whole, *start});
    }
  }

  /// Resolves each value on the way up once, so a long chain of Concats takes linear time.
  void resolve(ValueId id, std::vector<ValueId>& roots) {
    std::vector<ValueId> path;
    for (; roots[id] == kAbsent && nests_[id].parent != kAbsent; id = nests_[id].parent) {
      path.push_back(id);
    }
    const ValueId root = roots[id] == kAbsent ? id : roots[id];
    roots[id] = root;
    for (; !path.empty(); path.pop_back()) {
      const Nest& nest = nests_[path.back()];
      ValuePlan& value = values_[path.back()];
      value.byte_offset =
          values_[nest.parent].byte_offset + nest.first_column * element_size(value.type.dtype);
      value.pitch = columns(root);
      roots[path.back()] = root;
    }
  }

  Program& program_;
  std::vector<ValuePlan>& values_;
  std::vector<Nest> nests_;
  /// Null for inputs, constants, views and lists of sizes.
  std::vector<const Kernel*> writers_;
  std::vector<int> dense_readers_;
};

}  // namespace

std::vector<ValueId> nest_values(Program& program) { return Nester(program).nest(); }

}  // namespace tiercel
