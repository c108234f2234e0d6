#include "onnx/scope.h"

namespace tiercel {

void Scope::define(std::string_view name, ValueId value) {
  names_[name] = value;
  if (graph_.value(value).name.empty()) {
    graph_.value(value).name = name;
  }
}

ValueId Scope::find(std::string_view name) {
  if (const auto found = names_.find(name); found != names_.end()) {
    return found->second;
  }
  require(parent_ != nullptr, "'{}' is not an input, an initializer or an earlier node's output",
          name);
  const ValueId outer = parent_->find(name);
  const Graph& outer_graph = parent_->graph_;
  if (&outer_graph == &graph_) {
    return outer;
  }
  if (const Tensor* constant = outer_graph.constant(outer)) {
    define(name, graph_.add_constant(*constant));
    return names_[name];
  }
  captures_.push_back(outer);
  return add_input_like(name, outer_graph.type(outer));
}

ValueId Scope::add_input_like(std::string_view name, const Type& outer) {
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
  const ValueId input = graph_.add_input(std::string(name), std::move(type));
  define(name, input);
  return input;
}

}  // namespace tiercel
