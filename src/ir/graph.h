// The one IR: nodes and single-assignment values, named by integer ids, with use lists.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/attributes.h"
#include "ir/origin.h"
#include "ir/type.h"
#include "tensor/memory.h"
#include "tiercel/tensor.h"

namespace tiercel {

using ValueId = int32_t;
using NodeId = int32_t;

/// An optional input that was left out, or the producer of an input or a constant.
inline constexpr int32_t kAbsent = -1;

struct OpDef;
class Graph;

struct Node {
  const OpDef* definition = nullptr;
  std::string_view op;
  Origin origin;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;
  /// The branches of an If or the body of a Loop. What they read from outside is explicit: it comes
  /// last among their inputs, and last among this node's.
  std::vector<std::shared_ptr<Graph>> subgraphs;
  Place place = Place::kHost;
  /// Why the host computes it although there is a device. A literal.
  std::string_view fallback;
  bool removed = false;

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }

  /// For a node that is not in a graph yet. Inputs before `index` that it lacks are left out.
  void set_input(size_t index, ValueId value) {
    inputs.resize(std::max(inputs.size(), index + 1), kAbsent);
    inputs[index] = value;
  }
};

struct GraphValue {
  Type type;
  std::string name;
  NodeId producer = kAbsent;
  /// A node appears once for each of its inputs that is this value.
  std::vector<NodeId> users = {};
  /// For each entry of `users`, which of that node's inputs it stands for.
  std::vector<uint32_t> user_inputs = {};
  /// Set for constants. It may be an unaligned view of the model file: read it with `convert`.
  Tensor constant = {};
  Place place = Place::kHost;
  /// How many of the graph's outputs are this value.
  int output_count = 0;
};

/// What constant folding may still spend. The graphs of a model hand it on in turn. Floats cannot
/// overflow.
struct FoldingAllowance {
  void take_over(const FoldingAllowance& other) {
    bytes = other.bytes;
    work = other.work;
  }

  /// How much larger the constants may become.
  double bytes = 0x1p30;
  /// In elements read or written, and multiply-adds.
  double work = 0x1p31;
  /// Whether both have been raised for the graph's own constants.
  bool covers_constants = false;
};

/// References to nodes and values stay valid while more are added. A change takes time only for the
/// uses that it moves, however many others the same values have.
class Graph {
 public:
  /// A subgraph may never run, so a node in it whose shapes do not fit is an error only if it does.
  explicit Graph(bool is_subgraph = false) : is_subgraph_(is_subgraph) {}

  bool is_subgraph() const { return is_subgraph_; }
  FoldingAllowance& folding_allowance() { return folding_allowance_; }
  DimPool& dims() { return *dims_; }
  const std::shared_ptr<DimPool>& shared_dims() const { return dims_; }

  ValueId add_input(std::string name, Type type);
  ValueId add_constant(Tensor tensor, std::string name = {});
  /// Adds `node` with `output_count` new values, whose types the caller then sets.
  NodeId add_node(Node node, size_t output_count);
  void add_output(ValueId value);

  void set_type(ValueId id, Type type);
  void set_input(NodeId node, size_t index, ValueId value);
  void set_output(size_t index, ValueId value);

  /// Makes every user of `old_value`, and the graph's outputs, read `new_value`. Nodes that this
  /// leaves unused are removed.
  void replace(ValueId old_value, ValueId new_value);
  /// Removes `node` if nothing uses it, and likewise what only it used.
  void remove_if_unused(NodeId node);
  void remove_unused();

  /// The nodes that the outputs need, each after those it reads. The order is depth first, so that
  /// values are used soon after they are made.
  std::vector<NodeId> schedule() const;

  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  size_t value_count() const { return values_.size(); }
  size_t node_count() const { return nodes_.size(); }
  Node& node(NodeId id) { return nodes_[id]; }
  const Node& node(NodeId id) const { return nodes_[id]; }
  GraphValue& value(ValueId id) { return values_[id]; }
  const GraphValue& value(ValueId id) const { return values_[id]; }
  const Type& type(ValueId id) const { return values_[id].type; }

  /// Null unless `id` is a constant. Takes kAbsent too.
  const Tensor* constant(ValueId id) const;
  /// Null unless `id` is computed by a node with the operator `op`.
  const Node* producer(ValueId id, std::string_view op) const;
  bool is_used(ValueId id) const;

 private:
  /// What spares a change to a node the search of long lists.
  struct Hints {
    /// For each input, its entry in that value's `users`.
    std::vector<uint32_t> entries;
    /// The output that was last found to be used.
    size_t used_output = 0;
  };

  /// These list, or strike off, an input of `user` as a use of the value that it has now.
  void add_use(NodeId user, size_t input);
  void drop_use(NodeId user, size_t input);
  bool has_used_output(NodeId node);
  std::vector<NodeId> find_schedule() const;

  bool is_subgraph_;
  FoldingAllowance folding_allowance_;
  std::shared_ptr<DimPool> dims_ = std::make_shared<DimPool>();
  std::deque<Node> nodes_;
  /// By node.
  std::vector<Hints> hints_;
  std::deque<GraphValue> values_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  /// Most passes change nothing, and a walk through a large graph misses the caches at each node.
  mutable std::optional<std::vector<NodeId>> schedule_;
  /// Each output, with its index.
  std::set<std::pair<ValueId, size_t>> output_indices_;
};

}  // namespace tiercel
