#include "compile/compile.h"

#include <map>

#include "compile/banding.h"
#include "compile/denormals.h"
#include "compile/memory_plan.h"
#include "compile/placement.h"
#include "compile/rewrite.h"
#include "compile/size_uses.h"
#include "compile/transfers.h"
#include "ops/builder.h"
#include "ops/movement.h"
#include "ops/recipe.h"
#include "passes/parts.h"
#include "passes/passes.h"
#include "passes/products.h"
#include "passes/views.h"
#include "runtime/executor_kernels.h"

namespace tiercel {
namespace {

/// An output that is an input's memory could be overwritten while outputs are handed over.
void copy_passed_inputs(Graph& graph) {
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const ValueId root = before_views(graph, graph.outputs()[i]);
    const NodeId producer = graph.value(root).producer;
    const bool may_be_input = producer == kAbsent ? graph.constant(root) == nullptr
                                                  : graph.node(producer).definition->has(kView);
    if (may_be_input && graph.type(root).is_tensor()) {
      Builder builder(graph, {fmt::format("output {}", i)});
      graph.set_output(i, builder.add(kCopyOp, {graph.outputs()[i]}));
    }
  }
}

/// Turns a graph whose nodes have been placed into steps and values.
class Emitter {
 public:
  Emitter(Graph& graph, const ProgramOptions& options, std::shared_ptr<WeightStore> weights)
      : graph_(graph),
        options_(options),
        weights_(std::move(weights)),
        ids_(graph.value_count(), kAbsent) {}

  Program run() {
    program_.dims = graph_.shared_dims();
    program_.weights = weights_;
    program_.device = options_.device;
    for (const ValueId input : graph_.inputs()) {
      program_.inputs.push_back(value(input));
    }
    for (const NodeId id : schedule_in_turns(graph_)) {
      try {
        add_node(graph_.node(id));
      } catch (const Error& error) {
        rethrow_in(graph_.node(id).origin.text, error);
      }
    }
    for (const ValueId output : graph_.outputs()) {
      program_.outputs.push_back(readable_value(output));
    }
    return std::move(program_);
  }

 private:
  /// The program numbers only the values that are still in use.
  ValueId value(ValueId id) {
    if (ids_[id] == kAbsent) {
      ids_[id] = static_cast<ValueId>(program_.values.size());
      program_.values.push_back({graph_.type(id), graph_.value(id).place});
      if (!graph_.type(id).is_tensor()) {
        program_.structured.push_back(ids_[id]);
      }
    }
    return ids_[id];
  }

  ValueId readable_value(ValueId id) {
    ValuePlan& plan = program_.values[value(id)];
    if (graph_.constant(id) != nullptr) {
      plan.constant = weights_->copy_of(graph_, id, program_.memory(plan.place));
    }
    return value(id);
  }

  /// Whether the elements may change although the sizes of the inputs do not.
  bool is_data(ValueId id) const {
    const std::optional<Dims>& contents = graph_.type(id).contents;
    return graph_.constant(id) == nullptr && (!contents || any_late(*contents));
  }

  std::unique_ptr<Kernel> make_kernel(const Node& node, const Step& step) {
    if (node.definition->has(kView)) {
      return nullptr;
    }
    if (node.op == "If") {
      return make_if_kernel(*step.subprograms[0], *step.subprograms[1]);
    }
    if (node.op == "Loop") {
      return make_loop_kernel(*step.subprograms[0]);
    }
    if (node.op == kTransferOp) {
      return make_transfer_kernel(graph_.value(node.outputs[0]).place);
    }
    return options_.backend(node.place).make_kernel(graph_, node, *weights_);
  }

  /// Keeps a model from being in memory twice, as it was read and as it is packed.
  void release_constants(const Node& node) {
    constexpr int64_t kBytesAtOnce = int64_t{4} << 20;
    for (const ValueId input : node.inputs) {
      if (const Tensor* constant = graph_.constant(input)) {
        unreleased_bytes_ += byte_count(constant->dtype(), constant->shape());
      }
    }
    if (unreleased_bytes_ >= kBytesAtOnce) {
      options_.release_sources();
      unreleased_bytes_ = 0;
    }
  }

  /// The weights of merged products are constants just while their step is made, and get their
  /// elements only if the store lacks a form of them.
  void add_node(const Node& node) {
    if (node.attributes.has(kJoinsWeights)) {
      return;
    }
    std::vector<const Node*> joins;
    for (const ValueId input : node.inputs) {
      const Node* concat = input != kAbsent ? graph_.producer(input, "Concat") : nullptr;
      if (concat != nullptr && concat->attributes.has(kJoinsWeights)) {
        graph_.value(input).constant = room_to_join(graph_, *concat, join_buffers_[joins.size()]);
        joins.push_back(concat);
      }
    }
    weights_->before_making([&] {
      for (size_t i = 0; i < joins.size(); ++i) {
        join_weights(graph_, *joins[i], join_buffers_[i]);
      }
    });
    add_step(node);
    weights_->before_making(nullptr);
    for (const Node* concat : joins) {
      graph_.value(concat->outputs[0]).constant = {};
    }
  }

  void add_step(const Node& node) {
    Step step{node.definition, node.origin, node.attributes};
    step.place = node.subgraphs.empty() ? node.place : Place::kHost;
    step.fallback = node.fallback;
    step.flushes_denormals = flushes_denormals(graph_, node);
    step.attributes.erase(kRecipe);
    for (const std::shared_ptr<Graph>& subgraph : node.subgraphs) {
      step.subprograms.push_back(std::make_shared<Program>(emit(*subgraph, options_, weights_)));
    }
    step.kernel = make_kernel(node, step);
    release_constants(node);
    const uint32_t packed = step.kernel ? step.kernel->traits().packed_inputs : 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (input == kAbsent) {
        step.inputs.push_back(kAbsent);
      } else {
        step.inputs.push_back(in_mask(packed, i) ? value(input) : readable_value(input));
        step.late =
            step.late || !graph_.type(input).is_early() || (step.is_parameter(i) && is_data(input));
      }
    }
    for (const ValueId output : node.outputs) {
      step.outputs.push_back(value(output));
      step.late = step.late || !graph_.type(output).is_early();
    }
    program_.steps.push_back(std::move(step));
  }

  Graph& graph_;
  const ProgramOptions& options_;
  std::shared_ptr<WeightStore> weights_;
  std::vector<ValueId> ids_;
  Program program_;
  int64_t unreleased_bytes_ = 0;
  /// They serve one product after another, since fresh pages would cost more than the copy.
  std::map<size_t, Buffer> join_buffers_;
};

std::vector<Range> find_replayable(const std::vector<Step>& steps) {
  std::vector<Range> stretches;
  bool is_open = false;
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    const Step& step = steps[i];
    const bool is_steady = !step.late && !step.definition->has(kSizesItself);
    if (is_steady && step.place == Place::kDevice) {
      if (!std::exchange(is_open, true)) {
        stretches.push_back({i, i});
      }
      stretches.back().end = i + 1;
    } else if (!is_steady || step.kernel || step.definition->name == kFetchOp) {
      is_open = false;
    }
  }
  return stretches;
}

/// Places the nodes, and makes the rewrites that are for the device's nodes alone.
void lower_for_device(Graph& graph, const ProgramOptions& options) {
  place_nodes(graph, *options.device, options.allows_fallback);
  if (options.optimization >= OptimizationLevel::kAll) {
    merge_side_work(graph);
    merge_chains(graph, [&](const Node& node) {
      return node.place == Place::kDevice && options.device->supports(graph, node);
    });
  }
  add_transfers(graph);
}

/// A chain of portable kernels would gain nothing.
void merge_host_chains(Graph& graph, const Backend& host) {
  WeightStore weights;
  const auto is_fast = [&](const Node& node) {
    return host.make_kernel(graph, node, weights)->name() != make_portable_kernel(node)->name();
  };
  merge_chains(graph, is_fast, Repeats::kNever);
}

void lower_all(Graph& graph, const ProgramOptions& options) {
  rewrite(graph, options);
  if (options.device == nullptr && options.optimization >= OptimizationLevel::kAll) {
    view_parts(graph);
  }
  copy_passed_inputs(graph);
  if (options.optimization >= OptimizationLevel::kAll) {
    merge_duplicates(graph);
  }
  if (options.device != nullptr) {
    lower_for_device(graph, options);
  } else if (options.optimization >= OptimizationLevel::kAll) {
    merge_host_chains(graph, *options.host);
  }
  for (const NodeId id : graph.schedule()) {
    for (const std::shared_ptr<Graph>& subgraph : graph.node(id).subgraphs) {
      try {
        subgraph->folding_allowance().take_over(graph.folding_allowance());
        lower_all(*subgraph, options);
        graph.folding_allowance().take_over(subgraph->folding_allowance());
      } catch (const Error& error) {
        rethrow_in(graph.node(id).origin.text, error);
      }
    }
  }
}

}  // namespace

Program emit(Graph& graph, const ProgramOptions& options,
             const std::shared_ptr<WeightStore>& weights) {
  Program program = Emitter(graph, options, weights).run();
  program.replayable = find_replayable(program.steps);
  find_banded_steps(program);
  plan_memory(program);
  find_size_uses(program);
  return program;
}

Program compile(Graph& graph, const ProgramOptions& options) {
  lower_all(graph, options);
  const auto weights = std::make_shared<WeightStore>();
  Program program = emit(graph, options, weights);
  weights->finish();
  return program;
}

}  // namespace tiercel
