#include "ir/graph.h"

#include <algorithm>
#include <utility>

namespace tiercel {

ValueId Graph::add_input(std::string name, Type type) {
  values_.push_back({std::move(type), std::move(name)});
  return inputs_.emplace_back(static_cast<ValueId>(values_.size() - 1));
}

ValueId Graph::add_constant(Tensor tensor, std::string name) {
  values_.push_back({Type::tensor(tensor.dtype(), Dims::from(tensor.shape())), std::move(name)});
  values_.back().constant = std::move(tensor);
  return static_cast<ValueId>(values_.size() - 1);
}

NodeId Graph::add_node(Node node, size_t output_count) {
  const auto id = static_cast<NodeId>(nodes_.size());
  for (const ValueId input : node.inputs) {
    if (input != kAbsent) {
      values_[input].users.push_back(id);
    }
  }
  node.outputs.clear();
  node.removed = false;
  for (size_t i = 0; i < output_count; ++i) {
    node.outputs.push_back(static_cast<ValueId>(values_.size()));
    values_.push_back({{}, {}, id});
  }
  nodes_.push_back(std::move(node));
  return id;
}

void Graph::add_output(ValueId value) {
  outputs_.push_back(value);
  ++values_[value].output_count;
}

void Graph::set_type(ValueId id, Type type) {
  // A run in which the size of a tensor came out negative stops at that tensor's shape rule.
  for (const Dim dim : type.shape.value_or(Dims{})) {
    if (!dim.is_number()) {
      dim.expression()->non_negative = true;
    }
  }
  values_[id].type = std::move(type);
}

void Graph::drop_use(ValueId value, NodeId user) {
  std::vector<NodeId>& users = values_[value].users;
  *std::find(users.rbegin(), users.rend(), user) = users.back();
  users.pop_back();
}

void Graph::set_input(NodeId node, size_t index, ValueId value) {
  drop_use(std::exchange(nodes_[node].inputs[index], value), node);
  values_[value].users.push_back(node);
}

void Graph::set_output(size_t index, ValueId value) {
  --values_[std::exchange(outputs_[index], value)].output_count;
  ++values_[value].output_count;
}

void Graph::replace(ValueId old_value, ValueId new_value) {
  GraphValue& old = values_[old_value];
  for (const NodeId user : std::exchange(old.users, {})) {
    std::vector<ValueId>& inputs = nodes_[user].inputs;
    *std::find(inputs.begin(), inputs.end(), old_value) = new_value;
    values_[new_value].users.push_back(user);
  }
  if (old.output_count > 0) {
    std::replace(outputs_.begin(), outputs_.end(), old_value, new_value);
    values_[new_value].output_count += std::exchange(old.output_count, 0);
  }
  if (values_[new_value].name.empty()) {
    values_[new_value].name = old.name;
  }
  remove_if_unused(old.producer);
}

void Graph::remove_if_unused(NodeId node) {
  std::vector<NodeId> pending{node};
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (id == kAbsent || nodes_[id].removed ||
        std::any_of(nodes_[id].outputs.begin(), nodes_[id].outputs.end(),
                    [&](ValueId output) { return is_used(output); })) {
      continue;
    }
    nodes_[id].removed = true;
    for (const ValueId input : nodes_[id].inputs) {
      if (input != kAbsent) {
        drop_use(input, id);
        if (!is_used(input)) {
          values_[input].constant = {};  // Folding would otherwise keep every intermediate.
        }
        pending.push_back(values_[input].producer);
      }
    }
  }
}

void Graph::remove_unused() {
  for (auto id = static_cast<NodeId>(nodes_.size()); id-- > 0;) {
    remove_if_unused(id);
  }
}

std::vector<NodeId> Graph::schedule() const {
  struct Visit {
    NodeId node;
    size_t next_input;
  };
  std::vector<NodeId> order;
  std::vector<bool> seen(nodes_.size());
  std::vector<Visit> stack;
  const auto reach = [&](ValueId value) {
    const NodeId producer = value == kAbsent ? kAbsent : values_[value].producer;
    if (producer != kAbsent && !seen[producer]) {
      seen[producer] = true;
      stack.push_back({producer, 0});
    }
  };
  for (const ValueId output : outputs_) {
    reach(output);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.next_input < nodes_[visit.node].inputs.size()) {
        reach(nodes_[visit.node].inputs[visit.next_input++]);
      } else {
        order.push_back(visit.node);
        stack.pop_back();
      }
    }
  }
  return order;
}

const Tensor* Graph::constant(ValueId id) const {
  const bool is_constant = id != kAbsent && values_[id].constant.dtype() != DType::kUndefined;
  return is_constant ? &values_[id].constant : nullptr;
}

const Node* Graph::producer(ValueId id, std::string_view op) const {
  const NodeId node = values_[id].producer;
  return node != kAbsent && nodes_[node].op == op ? &nodes_[node] : nullptr;
}

bool Graph::is_used(ValueId id) const {
  return !values_[id].users.empty() || values_[id].output_count > 0;
}

}  // namespace tiercel
