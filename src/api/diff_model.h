// A model taken apart for `diff`: which of its values can be looked at without changing how it is
// fused, and runs of its parts.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "api/model_state.h"
#include "tiercel/session.h"

namespace tiercel {

using ValuesByName = std::map<std::string_view, Value>;

/// Nodes are numbered by their place in the main graph. Names are views of the model.
class DiffModel {
 public:
  /// Where the portable kernels get the inputs of the nodes that they are asked for.
  enum class Start {
    kModelInputs,
    /// The fast path's values, wherever it has them. An error then stays with its own node.
    kFastValues,
  };

  /// `inputs` have been checked, and must outlive this.
  DiffModel(const Session& session, const std::vector<NamedValue>& inputs,
            const RunOptions& run_options);

  const NodeProto& node(size_t index) const { return proto_.graph.nodes[index]; }
  bool has_narrow_floats() const { return has_narrow_floats_; }

  /// The nodes whose results survive optimisation, in order, in batches of about `bytes`.
  std::vector<std::vector<size_t>> batches(size_t bytes) const;
  /// Those of the nodes' outputs that survive.
  std::vector<std::string_view> observable(std::span<const size_t> nodes) const;
  /// The node, after all that it needs and whose results do not survive.
  std::vector<size_t> group_of(size_t node) const;
  /// Whether the node does work in a run, rather than being folded away.
  bool is_computed(size_t node) const;

  /// The values that `run_portable` takes from the fast path to compute `names`.
  std::vector<std::string_view> needs(std::span<const std::string_view> names, Start start) const;

  /// Both give the model's outputs if no name is given, and the first gives them in any case.
  ValuesByName run_fast(std::span<const std::string_view> names = {}) const;
  ValuesByName run_portable(std::span<const std::string_view> names = {},
                            Start start = Start::kModelInputs, const ValuesByName& fast = {}) const;

 private:
  /// What is known about an output of a node.
  struct Facts {
    size_t producer;
    bool is_computed = false;
    bool survives = false;
    /// Whether the portable kernels can go on from the fast path's value.
    bool is_start = false;
    bool is_output = false;
    size_t bytes = 0;
  };

  /// The nodes that compute some values, and the values at which the search for them stopped.
  struct Part {
    std::vector<size_t> nodes;
    std::vector<std::string_view> border;
  };

  Graph import_all(bool with_sizes) const;
  void find_survivors();
  void find_sizes();
  Part part_for(std::span<const std::string_view> names,
                FunctionRef<bool(const Facts&)> stops) const;
  Part part_for(std::span<const std::string_view> names, Start start) const;
  Results run(ModelProto proto, const SessionOptions& options,
              std::vector<NamedValue> more_inputs) const;

  const Session& session_;
  const std::vector<NamedValue>& inputs_;
  const RunOptions& run_options_;
  /// With a seed for each random operator.
  ModelProto proto_;
  /// The outputs of all nodes, in order.
  std::vector<std::string> names_;
  std::unordered_map<std::string_view, Facts> facts_;
  bool has_narrow_floats_ = false;
};

}  // namespace tiercel
