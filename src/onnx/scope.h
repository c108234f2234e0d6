// The names that a graph being imported can see: its own, and those of the graphs round it.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace tiercel {

/// Names must outlive the scope.
class Scope {
 public:
  /// A scope with its parent's graph belongs to a body that is being inlined.
  Scope(Graph& graph, Scope* parent) : graph_(graph), parent_(parent) {}

  Graph& graph() const { return graph_; }

  /// The value is kAbsent for a function's input that the call leaves out.
  void define(std::string_view name, ValueId value);
  bool has_own(std::string_view name) const { return names_.contains(name); }

  ValueId find(std::string_view name);

  /// This graph's twin of a value of the parent's: a new input, unless it is a constant.
  ValueId capture(ValueId outer);

  /// Adds an input that has the type of the outer graph's value, with symbols of its own.
  ValueId add_input_like(const Type& outer);

  /// The outer graph's values for the inputs that `capture` added.
  const std::vector<ValueId>& captures() const { return captures_; }

 private:
  Graph& graph_;
  Scope* parent_;
  std::unordered_map<std::string_view, ValueId> names_;
  std::unordered_map<ValueId, ValueId> twins_;
  std::vector<ValueId> captures_;
};

}  // namespace tiercel
