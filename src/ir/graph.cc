#include "ir/graph.h"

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
  node.outputs.clear();
  node.removed = false;
  for (size_t i = 0; i < output_count; ++i) {
    node.outputs.push_back(static_cast<ValueId>(values_.size()));
    values_.push_back({{}, {}, id});
  }
  hints_.push_back({std::vector<uint32_t>(node.inputs.size())});
  nodes_.push_back(std::move(node));
  for (size_t i = 0; i < nodes_[id].inputs.size(); ++i) {
    if (nodes_[id].inputs[i] != kAbsent) {
      add_use(id, i);
    }
  }
  return id;
}

void Graph::add_output(ValueId value) {
  schedule_.reset();
  output_indices_.emplace(value, outputs_.size());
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

void Graph::add_use(NodeId user, size_t input) {
  GraphValue& value = values_[nodes_[user].inputs[input]];
  hints_[user].entries[input] = static_cast<uint32_t>(value.users.size());
  value.users.push_back(user);
  value.user_inputs.push_back(static_cast<uint32_t>(input));
}

void Graph::drop_use(NodeId user, size_t input) {
  GraphValue& value = values_[nodes_[user].inputs[input]];
  const uint32_t entry = hints_[user].entries[input];
  value.users[entry] = value.users.back();
  value.user_inputs[entry] = value.user_inputs.back();
  hints_[value.users[entry]].entries[value.user_inputs[entry]] = entry;
  value.users.pop_back();
  value.user_inputs.pop_back();
}

bool Graph::has_used_output(NodeId node) {
  const std::vector<ValueId>& outputs = nodes_[node].outputs;
  size_t& index = hints_[node].used_output;
  for (size_t tried = 0; tried < outputs.size(); ++tried) {
    if (is_used(outputs[index])) {
      return true;
    }
    index = (index + 1) % outputs.size();
  }
  return false;
}

void Graph::set_input(NodeId node, size_t index, ValueId value) {
  schedule_.reset();
  drop_use(node, index);
  nodes_[node].inputs[index] = value;
  add_use(node, index);
}

void Graph::set_output(size_t index, ValueId value) {
  schedule_.reset();
  const ValueId old_value = std::exchange(outputs_[index], value);
  output_indices_.erase({old_value, index});
  output_indices_.emplace(value, index);
  --values_[old_value].output_count;
  ++values_[value].output_count;
}

void Graph::replace(ValueId old_value, ValueId new_value) {
  schedule_.reset();
  GraphValue& old = values_[old_value];
  const std::vector<NodeId> users = std::exchange(old.users, {});
  const std::vector<uint32_t> inputs = std::exchange(old.user_inputs, {});
  for (size_t i = 0; i < users.size(); ++i) {
    nodes_[users[i]].inputs[inputs[i]] = new_value;
    add_use(users[i], inputs[i]);
  }
  for (int left = old.output_count; left > 0; --left) {
    set_output(output_indices_.lower_bound({old_value, 0})->second, new_value);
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
    if (id == kAbsent || nodes_[id].removed || has_used_output(id)) {
      continue;
    }
    nodes_[id].removed = true;
    for (size_t i = 0; i < nodes_[id].inputs.size(); ++i) {
      if (const ValueId input = nodes_[id].inputs[i]; input != kAbsent) {
        drop_use(id, i);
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
  if (!schedule_) {
    schedule_ = find_schedule();
  }
  return *schedule_;
}

std::vector<NodeId> Graph::find_schedule() const {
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
