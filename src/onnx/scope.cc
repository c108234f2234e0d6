#include "onnx/scope.h"

namespace tiercel {

void Scope::define(std::string_view name, ValueId value) {
  names_[name] = value;
  if (value != kAbsent && graph_.value(value).name.empty()) {
    graph_.value(value).name = name;
  }
}

ValueId Scope::find(std::string_view name) {
  if (const auto found = names_.find(name); found != names_.end()) {
    return found->second;
  }
  require(parent_ != nullptr,
          "'{}' is not an input, an initializer or the output of a node that can run first", name);
  return capture(parent_->find(name));
}

ValueId Scope::capture(ValueId outer) {
  if (outer == kAbsent || &parent_->graph_ == &graph_) {
    return outer;
  }
  const auto [twin, is_new] = twins_.try_emplace(outer);
  if (is_new) {
    if (const Tensor* constant = parent_->graph_.constant(outer)) {
      twin->second = graph_.add_constant(*constant);
    } else {
      captures_.push_back(outer);
      twin->second = add_input_like(parent_->graph_.type(outer));
    }
    graph_.value(twin->second).name = parent_->graph_.value(outer).name;
  }
  return twin->second;
}

ValueId Scope::add_input_like(const Type& outer) {
  Type type = outer.without_shape();
  type.shape = outer.shape;
  if (type.shape) {
    for (Dim& dim : *type.shape) {
      dim = dim.is_number() ? dim : graph_.dims().input("");
    }
  }
  if (outer.contents && all_numbers(*outer.contents)) {
    type.contents = outer.contents;
  }
  return graph_.add_input({}, std::move(type));
}

}  // namespace tiercel
