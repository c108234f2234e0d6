// A node joins a chain if nothing but that chain reads it. So only the last link's result is ever
// needed outside, and merging cannot make a cycle.
#include <algorithm>

#include "ops/builder.h"
#include "ops/chain.h"
#include "ops/op_def.h"
#include "passes/passes.h"

namespace tiercel {
namespace {

// A kernel holds a piece of every input at once, but constants of one element cost it nothing.
constexpr size_t kMaxArrays = 6;
// KernelTraits has a bit for each.
constexpr size_t kMaxInputs = 32;
// How often a costly result may be computed again for broadcasting, and what a free size counts as.
constexpr double kMaxRepeats = 4;
constexpr double kGuessedSize = 64;

struct Group {
  /// From the last link to the first.
  std::vector<NodeId> members;
  std::vector<ValueId> inputs;
};

bool has_plain_elements(const Graph& graph, ValueId id) {
  return id == kAbsent || (is_numeric(graph.type(id).dtype) && !is_packed(graph.type(id).dtype));
}

/// A BitCast needs the very bits of a 16-bit float, which a chain need not keep.
bool can_be_link(const Graph& graph, const Node& node) {
  return node.definition->has(kElementwise) && node.op != "BitCast" && node.op != kChainOp &&
         has_plain_elements(graph, node.outputs[0]) &&
         std::ranges::all_of(node.inputs,
                             [&](ValueId id) { return has_plain_elements(graph, id); });
}

/// An instruction or two, on elements that do not make the whole chain work in 64 bits.
bool is_cheap(const Graph& graph, const Node& node) {
  constexpr auto kCheap = std::to_array<std::string_view>(
      {"Abs",         "Add",  "And",         "Cast", "Clip", "Equal", "Greater", "GreaterOrEqual",
       "HardSigmoid", "Less", "LessOrEqual", "Max",  "Min",  "Mul",   "Neg",     "Not",
       "Or",          "Relu", "Sub",         "Where"});
  const auto is_narrow = [&](ValueId id) { return bit_width(graph.type(id).dtype) <= 32; };
  return std::ranges::find(kCheap, node.op) != kCheap.end() && is_narrow(node.outputs[0]) &&
         std::ranges::all_of(node.inputs, is_narrow);
}

/// How many elements of `whole` each one of `part` is known to be broadcast to.
double count_repeats(const Type& part, const Type& whole) {
  if (!part.shape || !whole.shape) {
    return part.shape ? kGuessedSize : 1;
  }
  double repeats = 1;
  const size_t rank = whole.shape->size();
  for (size_t back = 1; back <= rank; ++back) {
    const Dim size = (*whole.shape)[rank - back];
    if (back > part.shape->size() || (*part.shape)[part.shape->size() - back] == 1) {
      repeats *= size.is_number() ? static_cast<double>(size.number()) : kGuessedSize;
    }
  }
  return repeats;
}

/// The inputs of a group, once `node` is its first link.
std::vector<ValueId> inputs_with(std::vector<ValueId> inputs, const Node& node) {
  std::erase(inputs, node.outputs[0]);
  for (const ValueId input : node.inputs) {
    if (input != kAbsent && std::ranges::find(inputs, input) == inputs.end()) {
      inputs.push_back(input);
    }
  }
  return inputs;
}

bool can_join(const Graph& graph, const Group& group, const Node& node, Repeats allowed) {
  const std::vector<ValueId> inputs = inputs_with(group.inputs, node);
  const size_t arrays = std::ranges::count_if(inputs, [&](ValueId id) {
    return graph.constant(id) == nullptr || graph.constant(id)->size() != 1;
  });
  const Type& whole = graph.type(graph.node(group.members.front()).outputs[0]);
  const double repeats = count_repeats(graph.type(node.outputs[0]), whole);
  const bool pays =
      allowed == Repeats::kNever ? repeats == 1 : is_cheap(graph, node) || repeats <= kMaxRepeats;
  return group.members.size() < kMaxLinks && inputs.size() <= kMaxInputs && arrays <= kMaxArrays &&
         pays;
}

/// A group comes before those that it reads.
std::vector<Group> find_groups(const Graph& graph, NodePredicate is_chosen, Repeats repeats) {
  std::vector<Group> groups;
  std::vector<int> group_of(graph.node_count(), kAbsent);
  const std::vector<NodeId> order = graph.schedule();
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const Node& node = graph.node(*id);
    if (!can_be_link(graph, node) || !is_chosen(node)) {
      continue;
    }
    const GraphValue& result = graph.value(node.outputs[0]);
    int index = result.output_count == 0 ? group_of[result.users.front()] : kAbsent;
    const auto is_member = [&](NodeId user) { return group_of[user] == index; };
    if (index == kAbsent || !std::ranges::all_of(result.users, is_member) ||
        !can_join(graph, groups[index], node, repeats)) {
      index = static_cast<int>(groups.size());
      groups.emplace_back();
    }
    group_of[*id] = index;
    groups[index].members.push_back(*id);
    groups[index].inputs = inputs_with(std::move(groups[index].inputs), node);
  }
  return groups;
}

void merge(Graph& graph, const Group& group, NodePredicate is_chosen) {
  const Node& last = graph.node(group.members.front());
  Origin origin{last.origin.text};
  Links links;
  std::vector<ValueId> values = group.inputs;
  for (auto id = group.members.rbegin(); id != group.members.rend(); ++id) {
    const Node& member = graph.node(*id);
    Link& link = links.emplace_back(links_of(graph, member).front());
    for (int& input : link.inputs) {
      if (input != kAbsent) {
        input = static_cast<int>(std::ranges::find(values, member.inputs[input]) - values.begin());
      }
    }
    values.push_back(member.outputs[0]);
    origin.merge(member.origin);
  }
  const ValueId result =
      Builder(graph, origin).add(kChainOp, group.inputs, chain_attributes(std::move(links)));
  const NodeId chain = graph.value(result).producer;
  graph.node(chain).place = last.place;
  // The old type may know the contents too.
  graph.set_type(result, graph.type(last.outputs[0]));
  if (is_chosen(graph.node(chain))) {
    graph.replace(last.outputs[0], result);
  } else {
    graph.remove_if_unused(chain);
  }
}

}  // namespace

void merge_chains(Graph& graph, NodePredicate is_chosen, Repeats repeats) {
  // In this order no group's inputs are replaced before it is merged.
  for (const Group& group : find_groups(graph, is_chosen, repeats)) {
    if (group.members.size() > 1) {
      merge(graph, group, is_chosen);
    }
  }
}

}  // namespace tiercel
