#include "onnx/subgraphs.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "ops/activation.h"
#include "ops/control_flow.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

bool is_optional(const Graph& graph, ValueId value) {
  return graph.type(value).kind == ValueKind::kOptional;
}

/// Finishes the graph of `inner`, and hands it and what it captures to `node`.
void attach(Node& node, const std::shared_ptr<Graph>& graph, const Scope& inner,
            const Outputs& outputs) {
  for (const ValueId output : outputs) {
    graph->add_output(output);
  }
  graph->remove_unused();
  node.subgraphs.push_back(graph);
  node.inputs.insert(node.inputs.end(), inner.captures().begin(), inner.captures().end());
}

std::optional<bool> known_condition(const Graph& graph, ValueId condition) {
  const std::optional<Dims>& contents = graph.type(condition).contents;
  if (contents && contents->size() == 1 && all_numbers(*contents)) {
    return (*contents)[0] != 0;
  }
  const std::optional<double> constant = scalar_constant(graph, condition);
  return constant ? std::optional(*constant != 0) : std::nullopt;
}

Outputs import_if(Builder& builder, OnnxNode& node, const NodeSite& site) {
  require(node.inputs.size() == 1, "expected 1 input, found {}", node.inputs.size());
  if (const std::optional<bool> condition = known_condition(builder.graph(), node.inputs[0])) {
    return site.inline_call(*condition ? "then_branch" : "else_branch", {});
  }
  const std::array graphs{std::make_shared<Graph>(true), std::make_shared<Graph>(true)};
  std::array scopes{Scope(*graphs[0], &site.scope), Scope(*graphs[1], &site.scope)};
  std::array results{site.inline_within(scopes[0], "then_branch", {}),
                     site.inline_within(scopes[1], "else_branch", {})};
  const size_t count = results[0].size();
  require(results[1].size() == count && count > 0,
          "expected the branches to give the same number of outputs, found {} and {}", count,
          results[1].size());
  Node branching{.op = "If", .inputs = node.inputs};
  for (size_t own = 0; own < 2; ++own) {
    for (size_t i = 0; i < count; ++i) {
      ValueId& result = results[own][i];
      if (is_optional(*graphs[1 - own], results[1 - own][i]) &&
          !is_optional(*graphs[own], result)) {
        result = Builder(*graphs[own], node.origin).add("Optional", {result});
      }
    }
    attach(branching, graphs[own], scopes[own], results[own]);
  }
  return builder.add_node(std::move(branching), count);
}

/// What a body may take for granted about the values that it carries.
enum class Assumption { kSizes, kRanks, kNothing };

Type assumed_type(const Type& initial, Assumption assumption, DimPool& pool) {
  Type type = initial.without_shape();
  if (initial.shape && assumption != Assumption::kNothing) {
    type.shape = assumption == Assumption::kSizes ? *initial.shape
                                                  : Dims(initial.shape->size(), pool.late());
  }
  return type;
}

bool holds_for(const Type& assumed, const Type& next) {
  if (!assumed.shape) {
    return true;
  }
  return next.shape &&
         std::equal(assumed.shape->begin(), assumed.shape->end(), next.shape->begin(),
                    next.shape->end(), [](Dim a, Dim b) { return !a.is_number() || a == b; });
}

/// A Loop's node, and for each output the type that the body gave it before `fit_results`.
struct LoopDraft {
  Node node;
  std::vector<Type> given;
};

/// Makes carried values optional where the inputs are, and stacked values whole bytes.
void fit_results(const LoopBody& body, Outputs& results) {
  const Graph& graph = body.builder.graph();
  for (size_t i = 1; i < results.size(); ++i) {
    if (i > body.carried.size()) {
      if (is_packed(graph.type(results[i]).dtype)) {
        results[i] = body.builder.cast(results[i], DType::kFloat32);
      }
    } else if (is_optional(graph, body.carried[i - 1]) != is_optional(graph, results[i])) {
      results[i] = body.builder.add(
          is_optional(graph, results[i]) ? "OptionalGetElement" : "Optional", {results[i]});
    }
  }
}

/// Puts a scalar in place of each carried value that the body only hands on. Returns their flags.
Integers withhold_unchanged(const LoopBody& body, Outputs& results) {
  Integers unchanged(body.carried.size());
  for (size_t i = 0; i < unchanged.size(); ++i) {
    if (results[i + 1] == body.carried[i]) {
      unchanged[i] = 1;
      results[i + 1] = body.builder.scalar(0, DType::kBool);
    }
  }
  return unchanged;
}

/// Empty if an iteration may break the assumption.
std::optional<LoopDraft> draft_loop(const Node& loop, Scope& scope, Assumption assumption,
                                    FunctionRef<Outputs(const LoopBody&)> fill) {
  const auto graph = std::make_shared<Graph>(true);
  Scope inner(*graph, &scope);
  Builder builder(*graph, loop.origin);
  LoopBody body{inner, builder, inner.add_input_like(Type::tensor(DType::kInt64, Dims{})),
                inner.add_input_like(Type::tensor(DType::kBool, Dims{}))};
  for (size_t i = kFirstCarried; i < loop.inputs.size(); ++i) {
    require(loop.inputs[i] != kAbsent, "a carried input is missing");
    const Type& initial = scope.graph().type(loop.inputs[i]);
    body.carried.push_back(inner.add_input_like(assumed_type(initial, assumption, graph->dims())));
  }
  Outputs results = fill(body);
  require(results.size() > std::max<size_t>(body.carried.size(), 1),
          "expected a body that gives a condition, {} carried values and at least one result; "
          "found {} outputs",
          body.carried.size(), results.size());
  LoopDraft draft{loop};
  for (size_t i = 1; i < results.size(); ++i) {
    draft.given.push_back(graph->type(results[i]).without_shape());
  }
  fit_results(body, results);
  for (size_t i = 0; i < body.carried.size(); ++i) {
    if (!holds_for(graph->type(body.carried[i]), graph->type(results[i + 1]))) {
      return std::nullopt;
    }
  }
  draft.node.attributes.set(kUnchanged, withhold_unchanged(body, results));
  attach(draft.node, graph, inner, results);
  return draft;
}

/// The more is known of the carried values, the better the body is planned, so the boldest
/// assumption comes first. Loops deep within other retries make none, and nor do any once retries
/// have cost much, which bounds the work.
LoopDraft boldest_draft(const Node& loop, Scope& scope, LoopRetries& retries,
                        FunctionRef<Outputs(const LoopBody&)> fill) {
  constexpr int kMaxDepth = 2;
  constexpr int64_t kMaxNodes = 250'000;
  const bool may_assume = retries.depth < kMaxDepth && retries.nodes < kMaxNodes;
  std::optional<LoopDraft> draft;
  if (may_assume) {
    draft = draft_loop(loop, scope, Assumption::kSizes, fill);
  }
  ++retries.depth;
  if (!draft && may_assume) {
    draft = draft_loop(loop, scope, Assumption::kRanks, fill);
  }
  if (!draft) {
    draft = draft_loop(loop, scope, Assumption::kNothing, fill);
  }
  --retries.depth;
  return std::move(*draft);
}

/// The body gets scalars, but some declare one element.
ValueId as_declared(Builder& builder, ValueId scalar, const ValueInfo& declared) {
  const bool has_axis = declared.type.shape && declared.type.shape->size() == 1;
  return has_axis ? builder.add("Unsqueeze", {scalar, builder.integers({0})}) : scalar;
}

/// For each of the first `count` inputs of a Loop's body, whether it is a carried value that the
/// body plainly hands on. TensorFlow's exports pass their weights so.
std::vector<bool> find_invariants(const GraphProto& body, size_t count) {
  std::unordered_map<std::string_view, size_t> sources;
  for (size_t i = kFirstCarried; i < count; ++i) {
    sources[body.inputs[i].name] = i;
  }
  for (const NodeProto& node : body.nodes) {
    const bool copies = qualified_name(node) == "Identity" && node.inputs.size() == 1;
    const size_t source = copies ? sources[node.inputs[0]] : 0;
    for (const std::string_view output : node.outputs) {
      sources[output] = source;
    }
  }
  std::vector<bool> invariant(count);
  for (size_t i = kFirstCarried; i < std::min(count, body.outputs.size() + 1); ++i) {
    invariant[i] =
        sources[body.outputs[i - 1].name] == i && body.inputs[i].type.kind != ValueKind::kOptional;
  }
  // A Loop needs a result of its own.
  if (std::ranges::count(invariant, true) + 1 >= std::ssize(body.outputs)) {
    invariant.assign(count, false);
  }
  return invariant;
}

/// The body reads invariant values from outside, so that constants among them stay constants.
Outputs import_loop(Builder& builder, OnnxNode& node, const NodeSite& site) {
  const std::vector<ValueInfo>& declared = site.graph("body").inputs;
  LoopPlan plan{node.origin, node.input(0), node.input(1)};
  const size_t count = std::max(node.inputs.size(), kFirstCarried);
  require(declared.size() >= count, "expected a body with {} inputs, found {}", count,
          declared.size());
  const std::vector<bool> invariant = find_invariants(site.graph("body"), count);
  for (size_t i = kFirstCarried; i < count; ++i) {
    const ValueId initial = input(node, i);
    const bool wraps =
        declared[i].type.kind == ValueKind::kOptional && !is_optional(builder.graph(), initial);
    if (!invariant[i]) {
      plan.carried.push_back(wraps ? builder.add("Optional", {initial}) : initial);
    }
  }
  note_declared_shapes(site.graph("body"), count - 1, plan.attributes);
  const auto fill = [&](const LoopBody& body) {
    std::vector<ValueId> inputs{as_declared(body.builder, body.iteration, declared[0]),
                                as_declared(body.builder, body.condition, declared[1])};
    for (size_t i = kFirstCarried, next = 0; i < count; ++i) {
      inputs.push_back(invariant[i] ? body.scope.capture(node.inputs[i]) : body.carried[next++]);
    }
    const Outputs results = site.inline_within(body.scope, "body", inputs);
    Outputs varying;
    for (size_t i = 0; i < results.size(); ++i) {
      if (i + 1 >= count || !invariant[i + 1]) {
        varying.push_back(results[i]);
      }
    }
    return varying;
  };
  const Outputs computed = add_loop(builder, site.scope, site.loop_retries, plan, fill);
  auto next = computed.begin();
  Outputs outputs;
  for (size_t i = kFirstCarried; i < count; ++i) {
    outputs.push_back(invariant[i] ? node.inputs[i] : *next++);
  }
  outputs.insert(outputs.end(), next, computed.end());
  return outputs;
}

}  // namespace

void note_declared_shapes(const GraphProto& body, size_t first_stacked, Attributes& attributes) {
  for (size_t i = first_stacked; i < std::min(body.outputs.size(), first_stacked + kMaxAttributes);
       ++i) {
    const std::optional<std::vector<Dimension>>& shape = body.outputs[i].type.shape;
    if (shape && shape->size() < kMaxRank) {
      Integers sizes;
      for (const Dimension& dimension : *shape) {
        sizes.push_back(std::max<int64_t>(dimension.size, 0));
      }
      attributes.set(declared_shape_name(i - first_stacked), std::move(sizes));
    }
  }
}

Outputs add_loop(Builder& builder, Scope& scope, LoopRetries& retries, const LoopPlan& plan,
                 FunctionRef<Outputs(const LoopBody&)> fill) {
  Node loop{.op = "Loop", .origin = plan.origin, .attributes = plan.attributes};
  loop.attributes.set(kCarriedCount, std::ssize(plan.carried));
  loop.attributes.set(kIgnoresCondition,
                      plan.trips != kAbsent && plan.condition == kAbsent ? 1 : 0);
  loop.inputs = {
      plan.trips != kAbsent ? plan.trips : builder.integers({std::numeric_limits<int64_t>::max()}),
      plan.condition != kAbsent ? plan.condition : builder.scalar(1, DType::kBool)};
  loop.inputs.insert(loop.inputs.end(), plan.carried.begin(), plan.carried.end());

  LoopDraft draft = boldest_draft(loop, scope, retries, fill);
  Outputs outputs = builder.add_node(std::move(draft.node), draft.given.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Type& given = draft.given[i];
    const Type& found = builder.graph().type(outputs[i]);
    if (found.kind == ValueKind::kOptional && given.kind != ValueKind::kOptional) {
      outputs[i] = builder.add("OptionalGetElement", {outputs[i]});
    } else if (found.is_tensor() && given.is_tensor() && found.dtype != given.dtype) {
      outputs[i] = builder.cast(outputs[i], given.dtype);
    }
  }
  return outputs;
}

std::span<const std::pair<std::string_view, SubgraphImport>> subgraph_imports() {
  static constexpr auto kImports = std::to_array<std::pair<std::string_view, SubgraphImport>>({
      {"If", import_if},
      {"Loop", import_loop},
      {"Scan", import_scan},
      {"SequenceMap", import_sequence_map},
  });
  return kImports;
}

SubgraphImport find_subgraph_import(std::string_view op) {
  for (const auto& [name, import] : subgraph_imports()) {
    if (name == op) {
      return import;
    }
  }
  return nullptr;
}

}  // namespace tiercel
