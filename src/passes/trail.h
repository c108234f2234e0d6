// A walk from a value back through the nodes that made it, for rewrites whose formula has too many
// optional parts to be a Pattern.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "tensor/sizes.h"

namespace tiercel {

class Trail {
 public:
  Trail(const Graph& graph, ValueId start) : graph_(&graph), value_(start) {}

  ValueId value() const { return value_; }
  const Type& type() const { return graph_->type(value_); }
  /// Null unless the value is computed by a node with the operator `op`.
  const Node* producer(std::string_view op) const { return graph_->producer(value_, op); }

  /// The product of the factors that were passed.
  double scale() const { return scale_; }
  /// Whether the start and every later value have no other readers than the walk has met.
  bool is_exclusive() const { return is_exclusive_ && has_readers(1); }

  /// Moves to an input of the value's producer. The walk has met `readers` of the value it leaves.
  void step(size_t input, size_t readers = 1);

  /// These pass one node if it is of their kind, and say whether it was. Views, scales and Casts
  /// come in runs of any length, so those stop once the walk is long, which keeps passes linear.
  bool pass_view();
  bool pass_transpose(const Sizes& order);
  /// A Mul or a Div by one constant, finite number other than 0.
  bool pass_scale();
  bool pass_float_cast(size_t readers = 1);

  /// Adds the nodes that were passed, in the order in which they run.
  void add_origins(Origin& origin) const;

 private:
  static constexpr size_t kMaxSteps = 64;

  bool has_readers(size_t count) const;
  bool is_long() const { return passed_.size() >= kMaxSteps; }

  const Graph* graph_;
  ValueId value_;
  double scale_ = 1;
  bool is_exclusive_ = true;
  std::vector<NodeId> passed_;
};

}  // namespace tiercel
