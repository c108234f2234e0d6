#include "compile/growth.h"

#include "ops/attention.h"
#include "ops/cache.h"

namespace tiercel {
namespace {

/// How a value's elements are read.
struct Uses {
  int all = 0;
  /// As the keys or values of an Attention that only reads them.
  int attended = 0;
  /// The value's place among the program's inputs, if it is one.
  std::optional<size_t> input;
};

std::vector<Uses> count_uses(const Program& program) {
  std::vector<Uses> uses(program.values.size());
  for (const Step& step : program.steps) {
    const std::string_view op = step.definition->name;
    // Keys that are joined to a past are copied, from dense memory.
    const bool has_past =
        step.inputs.size() > kAttentionPastKeys && step.inputs[kAttentionPastKeys] != kAbsent;
    const bool attends = op == "Attention" && step.outputs.size() == 1 && !has_past;
    for (size_t i = 0; i < step.inputs.size() && op != "Shape" && op != "Size"; ++i) {
      if (const ValueId id = step.inputs[i]; id != kAbsent) {
        ++uses[id].all;
        uses[id].attended += attends && (i == kAttentionKeys || i == kAttentionValues) ? 1 : 0;
      }
    }
  }
  for (const ValueId output : program.outputs) {
    ++uses[output].all;
  }
  for (size_t index = 0; index < program.inputs.size(); ++index) {
    uses[program.inputs[index]].input = index;
  }
  return uses;
}

}  // namespace

std::vector<std::optional<Growth>> find_growths(const Program& program) {
  const std::vector<Uses> uses = count_uses(program);
  std::vector<std::optional<Growth>> by_value(program.values.size());
  const auto note = [&](ValueId past, ValueId present, size_t axis) {
    if (past != kAbsent && uses[past].input && uses[past].all == 1) {
      const bool has_heads = program.values[present].type.has_rank(4) && axis == kCacheAxis;
      const int pitched_readers = has_heads ? uses[present].attended : 0;
      by_value[present] = {*uses[past].input, axis, uses[present].all == pitched_readers + 1};
    }
  };
  for (const Step& step : program.steps) {
    if (step.definition->name == kAppendOp) {
      note(step.inputs[0], step.outputs[0], step.attributes.get<int64_t>("axis"));
    }
    for (const CachedInput& cached : {kCachedKeys, kCachedValues}) {
      if (step.definition->name == "Attention" && cached.past < step.inputs.size() &&
          cached.present < step.outputs.size()) {
        note(step.inputs[cached.past], step.outputs[cached.present], kCacheAxis);
      }
    }
  }
  std::vector<std::optional<Growth>> growths;
  growths.reserve(program.outputs.size());
  for (const ValueId output : program.outputs) {
    growths.push_back(by_value[output]);
  }
  return growths;
}

}  // namespace tiercel
