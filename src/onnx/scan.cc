// Scan and SequenceMap, as loops whose body first picks this iteration's part of each input.
#include "onnx/subgraphs.h"
#include "ops/control_flow.h"

namespace tiercel {
namespace {

using Values = std::vector<ValueId>;

struct ScanPlan {
  Origin origin;
  Values states;
  Values inputs;
  /// One for each input.
  Integers axes;
  Integers reversed;
  Attributes stacking;
};

/// A list that has an entry for each of `count` values, or is left out for zeros.
Integers list_of(const OnnxNode& node, std::string_view name, size_t count) {
  const std::span<const int64_t> given = node.attributes.integers(name);
  require(given.empty() || given.size() == count, "expected {} {}, found {}", count, name,
          given.size());
  return given.empty() ? Integers(count) : Integers(given.begin(), given.end());
}

/// Divides the node's inputs from `first` on into states and scanned inputs.
ScanPlan read_scan(const OnnxNode& node, size_t first, std::string_view directions) {
  const int64_t scanned = node.attributes.get<int64_t>("num_scan_inputs");
  const int64_t count = std::ssize(node.inputs) - static_cast<int64_t>(first);
  require(scanned > 0 && scanned <= count, "expected num_scan_inputs from 1 to {}, found {}", count,
          scanned);
  ScanPlan plan{node.origin};
  for (int64_t i = 0; i < count; ++i) {
    (i < count - scanned ? plan.states : plan.inputs).push_back(input(node, first + i));
  }
  plan.axes = list_of(node, "scan_input_axes", scanned);
  plan.reversed = list_of(node, directions, scanned);
  return plan;
}

ValueId pick(Builder& builder, ValueId array, ValueId index, int64_t axis) {
  const Node gather{.op = "Gather", .inputs = {array, index}, .attributes = {{"axis", axis}}};
  return add_onnx_node(builder, {gather, 13, 1}).front();
}

ValueId common_length(Builder& builder, const Values& values, const Integers& axes) {
  return builder.add(kLengthOp, values, {{"axes", axes}});
}

Outputs with_condition(const LoopBody& body, Outputs results) {
  results.insert(results.begin(), body.condition);
  return results;
}

Outputs add_scan(Builder& builder, Scope& scope, const NodeSite& site, const ScanPlan& plan) {
  const LoopPlan loop{plan.origin, common_length(builder, plan.inputs, plan.axes), kAbsent,
                      plan.states, plan.stacking};
  return add_loop(builder, scope, site.loop_retries, loop, [&](const LoopBody& body) {
    const ValueId from_end =
        body.builder.add("Sub", {body.builder.scalar(-1, DType::kInt64), body.iteration});
    Values arguments = body.carried;
    for (size_t i = 0; i < plan.inputs.size(); ++i) {
      arguments.push_back(pick(body.builder, body.scope.capture(plan.inputs[i]),
                               plan.reversed[i] != 0 ? from_end : body.iteration, plan.axes[i]));
    }
    return with_condition(body, site.inline_within(body.scope, "body", arguments));
  });
}

/// Scans the first `length` steps of one item, and fills the rest of its outputs with zeros.
Outputs add_short_scan(const LoopBody& body, const NodeSite& site, ScanPlan item, ValueId length) {
  Builder& builder = body.builder;
  const ValueId zero = builder.integers({0});
  const ValueId end = builder.add("Unsqueeze", {length, zero});
  const ValueId missing = builder.add("Sub", {common_length(builder, item.inputs, item.axes), end});
  // A Split refuses a length that is negative or too great, where a Slice would clamp it.
  const ValueId parts = builder.add("Concat", {end, missing}, {{"axis", 0}});
  for (ValueId& value : item.inputs) {
    value = builder.add_node({.op = "Split", .inputs = {value, parts}}, 2).front();
  }
  Outputs results = add_scan(builder, body.scope, site, item);
  const ValueId pads = builder.add("Concat", {zero, missing}, {{"axis", 0}});
  for (size_t i = item.states.size(); i < results.size(); ++i) {
    results[i] = builder.add("Pad", {results[i], pads, kAbsent, zero});
  }
  return results;
}

/// In opset 8 every value has a batch axis in front, and each item may have its own length.
Outputs import_batched_scan(Builder& builder, const OnnxNode& node, const NodeSite& site) {
  const ScanPlan batch = read_scan(node, 1, "directions");
  const ValueId lengths = node.input(0);
  const Values all(node.inputs.begin() + (lengths == kAbsent ? 1 : 0), node.inputs.end());
  const LoopPlan loop{node.origin, common_length(builder, all, Integers(all.size())), kAbsent};
  return add_loop(builder, site.scope, site.loop_retries, loop, [&](const LoopBody& body) {
    const auto of_item = [&](ValueId value) {
      return pick(body.builder, body.scope.capture(value), body.iteration, 0);
    };
    ScanPlan item = batch;
    std::transform(item.states.begin(), item.states.end(), item.states.begin(), of_item);
    std::transform(item.inputs.begin(), item.inputs.end(), item.inputs.begin(), of_item);
    return with_condition(body, lengths == kAbsent
                                    ? add_scan(body.builder, body.scope, site, item)
                                    : add_short_scan(body, site, item, of_item(lengths)));
  });
}

}  // namespace

Outputs import_scan(Builder& builder, OnnxNode& node, const NodeSite& site) {
  if (node.opset < 9) {
    return import_batched_scan(builder, node, site);
  }
  ScanPlan plan = read_scan(node, 0, "scan_input_directions");
  const size_t results = site.graph("body").outputs.size();
  require(results >= plan.states.size(), "expected a body with at least {} outputs, found {}",
          plan.states.size(), results);
  const size_t stacked = results - plan.states.size();
  plan.stacking = {{std::string(kStackAxes), list_of(node, "scan_output_axes", stacked)},
                   {std::string(kStackReversed), list_of(node, "scan_output_directions", stacked)}};
  note_declared_shapes(site.graph("body"), plan.states.size(), plan.stacking);
  return add_scan(builder, site.scope, site, plan);
}

Outputs import_sequence_map(Builder& builder, OnnxNode& node, const NodeSite& site) {
  const Graph& graph = builder.graph();
  const auto is_sequence = [&](ValueId id) { return graph.type(id).kind == ValueKind::kSequence; };
  require(is_sequence(input(node, 0)), "expected input 0 to be a sequence, found {}",
          graph.type(node.inputs[0]));
  Values sequences;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (is_sequence(input(node, i))) {
      sequences.push_back(node.inputs[i]);
    }
  }
  const LoopPlan loop{node.origin,
                      common_length(builder, sequences, Integers(sequences.size())),
                      kAbsent,
                      {},
                      {{std::string(kStacksSequences), 1}}};
  return add_loop(builder, site.scope, site.loop_retries, loop, [&](const LoopBody& body) {
    Values arguments;
    for (const ValueId outer : node.inputs) {
      const ValueId whole = body.scope.capture(outer);
      arguments.push_back(
          is_sequence(outer) ? body.builder.add("SequenceAt", {whole, body.iteration}) : whole);
    }
    return with_condition(body, site.inline_within(body.scope, "body", arguments));
  });
}

}  // namespace tiercel
