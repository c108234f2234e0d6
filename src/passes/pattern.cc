#include "passes/pattern.h"

#include <algorithm>

#include "ops/activation.h"
#include "passes/views.h"

namespace tiercel::pattern {
namespace {

using Kind = Pattern::Kind;
using Matches = std::vector<Match>;

ValueId find_label(const Match& match, std::string_view label) {
  for (const auto& [name, value] : match.labels) {
    if (name == label) {
      return value;
    }
  }
  return kAbsent;
}

/// Whether the value fits, leaving the node's inputs aside.
bool fits(const Graph& graph, const Pattern& pattern, ValueId value) {
  switch (pattern.kind) {
    case Kind::kAny:
      return true;
    case Kind::kConstant:
      return graph.constant(value) != nullptr;
    case Kind::kScalar:
      return scalar_constant(graph, value) == pattern.number;
    default:
      if (graph.value(value).producer == kAbsent) {
        return false;
      }
      const Node& node = graph.node(graph.value(value).producer);
      return node.outputs.size() == 1 && node.inputs.size() >= pattern.inputs.size() &&
             (pattern.ops.empty() ||
              std::count(pattern.ops.begin(), pattern.ops.end(), node.op) > 0);
  }
}

/// Every way in which `pattern` matches `value`, given what `so_far` has bound.
Matches extend(const Match& so_far, const Pattern& pattern, ValueId value) {
  const Graph& graph = *so_far.graph;
  if (value == kAbsent || !fits(graph, pattern, value)) {
    return {};
  }
  Match match = so_far;
  if (!pattern.label.empty()) {
    const ValueId bound = find_label(match, pattern.label);
    if (bound != kAbsent && bound != value) {
      return {};
    }
    match.labels.emplace_back(pattern.label, value);
  }
  if (pattern.kind != Kind::kOp) {
    return {match};
  }
  const Node& node = graph.node(match.nodes.emplace_back(graph.value(value).producer));
  const bool commutes = pattern.inputs.size() == 2 && (node.op == "Add" || node.op == "Mul");
  Matches all;
  for (size_t swapped = 0; swapped <= (commutes ? 1 : 0); ++swapped) {
    Matches partial{match};
    for (size_t i = 0; i < pattern.inputs.size(); ++i) {
      for (const Match& earlier : std::exchange(partial, {})) {
        const Matches longer = extend(earlier, pattern.inputs[i], node.inputs[i ^ swapped]);
        partial.insert(partial.end(), longer.begin(), longer.end());
      }
    }
    all.insert(all.end(), partial.begin(), partial.end());
  }
  return all;
}

/// Whether each node below the root feeds exactly one input, which is then the matched one.
bool is_exclusive(const Match& match) {
  return std::all_of(match.nodes.begin() + 1, match.nodes.end(), [&](NodeId id) {
    return sole_reader(*match.graph, match.graph->node(id).outputs[0]) != nullptr;
  });
}

/// Messages name the innermost node, which does the main work.
Origin origin_of(const Match& match) {
  Origin origin = match.graph->node(match.nodes.back()).origin;
  for (auto id = match.nodes.rbegin(); id != match.nodes.rend(); ++id) {
    origin.merge(match.graph->node(*id).origin);
  }
  return origin;
}

Replacement try_rule(Graph& graph, const Rule& rule, ValueId value) {
  for (const Match& match : extend({&graph}, rule.pattern, value)) {
    if (rule.sharing == Sharing::kExclusive && !is_exclusive(match)) {
      continue;
    }
    const size_t first_new = graph.node_count();
    Builder builder(graph, origin_of(match));
    const Replacement replacement = rule.rewrite(match, builder);
    if (replacement && graph.type(*replacement).is_same_tensor_type(graph.type(value))) {
      return replacement;
    }
    for (size_t id = graph.node_count(); id-- > first_new;) {
      graph.remove_if_unused(static_cast<NodeId>(id));
    }
  }
  return std::nullopt;
}

}  // namespace

Pattern Pattern::as(std::string_view name) const {
  Pattern labelled = *this;
  labelled.label = name;
  return labelled;
}

Pattern any(std::string_view label) { return {Kind::kAny, label}; }
Pattern constant(std::string_view label) { return {Kind::kConstant, label}; }
Pattern scalar(double number) { return {.kind = Kind::kScalar, .number = number}; }

Pattern one_of(std::vector<std::string_view> names, std::vector<Pattern> inputs) {
  return {.kind = Kind::kOp, .ops = std::move(names), .inputs = std::move(inputs)};
}

Pattern op(std::string_view name, std::vector<Pattern> inputs) {
  return one_of({name}, std::move(inputs));
}

Pattern operator+(const Pattern& a, const Pattern& b) { return op("Add", {a, b}); }
Pattern operator*(const Pattern& a, const Pattern& b) { return op("Mul", {a, b}); }
Pattern operator/(const Pattern& a, const Pattern& b) { return op("Div", {a, b}); }

ValueId Match::operator[](std::string_view label) const {
  const ValueId value = find_label(*this, label);
  if (value == kAbsent) {
    fail(ErrorCode::kInternal, "the pattern has no label '{}'", label);
  }
  return value;
}

const Node& Match::node(std::string_view label) const {
  return graph->node(graph->value((*this)[label]).producer);
}

void apply_rules(Graph& graph, std::span<const Rule> rules) {
  for (const NodeId id : graph.schedule()) {
    ValueId value = graph.node(id).outputs[0];
    // Rules may rely on known ranks: without one no replacement could be shown to fit.
    for (size_t next = 0; next < rules.size() && graph.type(value).shape;) {
      if (const Replacement replacement = try_rule(graph, rules[next++], value)) {
        graph.replace(value, *replacement);
        value = *replacement;
        next = 0;
      }
    }
  }
}

}  // namespace tiercel::pattern
