#include "passes/trail.h"

#include <cmath>

#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/op_def.h"

namespace tiercel {

bool Trail::has_readers(size_t count) const {
  const GraphValue& value = graph_->value(value_);
  return value.output_count == 0 && value.users.size() == count;
}

void Trail::step(size_t input, size_t readers) {
  is_exclusive_ = is_exclusive_ && has_readers(readers);
  passed_.push_back(graph_->value(value_).producer);
  value_ = graph_->node(passed_.back()).inputs[input];
}

bool Trail::pass_view() {
  const NodeId id = graph_->value(value_).producer;
  if (is_long() || id == kAbsent || !graph_->node(id).definition->has(kView)) {
    return false;
  }
  step(0);
  return true;
}

bool Trail::pass_transpose(const Sizes& order) {
  const Node* node = producer("Transpose");
  if (node == nullptr || !graph_->type(node->inputs[0]).has_rank(order.size()) ||
      permutation(node->attributes, order.size()) != order) {
    return false;
  }
  step(0);
  return true;
}

bool Trail::pass_scale() {
  const Node* quotient = producer("Div");
  const Node* node = quotient != nullptr ? quotient : producer("Mul");
  if (is_long() || node == nullptr) {
    return false;
  }
  const size_t scaled = quotient == nullptr && graph_->constant(node->inputs[1]) == nullptr ? 1 : 0;
  const double number = scalar_constant(*graph_, node->inputs[1 - scaled]).value_or(0);
  if (!std::isnormal(number) || !type().shape ||
      !graph_->type(node->inputs[scaled]).has_rank(type().shape->size())) {
    return false;
  }
  scale_ *= quotient != nullptr ? 1 / number : number;
  step(scaled);
  return true;
}

bool Trail::pass_float_cast(size_t readers) {
  const auto is_ordinary = [](DType dtype) {
    return dtype == DType::kFloat16 || dtype == DType::kFloat32;
  };
  const Node* node = producer("Cast");
  if (is_long() || node == nullptr || !is_ordinary(type().dtype) ||
      !is_ordinary(graph_->type(node->inputs[0]).dtype)) {
    return false;
  }
  step(0, readers);
  return true;
}

void Trail::add_origins(Origin& origin) const {
  for (auto id = passed_.rbegin(); id != passed_.rend(); ++id) {
    origin.merge(graph_->node(*id).origin);
  }
}

}  // namespace tiercel
