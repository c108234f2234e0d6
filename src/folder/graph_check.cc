#include "folder/graph_check.h"

#include <algorithm>
#include <map>
#include <set>

#include "ops/builder.h"
#include "ops/chain.h"
#include "ops/control_flow.h"
#include "ops/op_def.h"
#include "passes/products.h"

namespace tiercel {
namespace {

/// Whether one value could be of both types.
bool may_be_same(const Type& a, const Type& b) {
  return a.is_like(b) &&
         (!a.shape || !b.shape || std::ranges::equal(*a.shape, *b.shape, may_equal));
}

void require_fit(const Type& given, const Type& wanted) {
  require(may_be_same(given, wanted), "expected {}, found {}", wanted, given);
}

/// `given` are the values of `graph` that `body` takes as its inputs from `first` on.
void check_arguments(const Graph& graph, std::span<const ValueId> given, const Graph& body,
                     size_t first) {
  require(first + given.size() == body.inputs().size(), "a subgraph takes other inputs");
  for (size_t i = 0; i < given.size(); ++i) {
    require(given[i] != kAbsent, "an input of a subgraph is missing");
    require_fit(graph.type(given[i]), body.type(body.inputs()[first + i]));
  }
}

void check_branches(const Graph& graph, const Node& node) {
  const size_t first_count = node.subgraphs[0]->inputs().size();
  require(node.inputs.size() > first_count, "a branch takes other inputs");
  const std::span captures = std::span(node.inputs).subspan(1);
  check_arguments(graph, captures.first(first_count), *node.subgraphs[0], 0);
  check_arguments(graph, captures.subspan(first_count), *node.subgraphs[1], 0);
}

void check_loop(const Graph& graph, const Node& node) {
  const Graph& body = *node.subgraphs[0];
  const auto carried = static_cast<size_t>(node.attributes.get<int64_t>(kCarriedCount));
  require(carried <= node.outputs.size() && kFirstCarried + carried <= node.inputs.size() &&
              node.attributes.integers(kUnchanged).size() == carried &&
              body.outputs().size() == 1 + node.outputs.size(),
          "a loop's values do not add up");
  for (const std::string_view name : {kStackAxes, kStackReversed}) {
    const size_t listed = node.attributes.integers(name).size();
    require(listed == 0 || listed == node.outputs.size() - carried, "'{}' has another length",
            name);
  }
  check_arguments(graph, std::span(node.inputs).subspan(kFirstCarried), body, kFirstCarried);
  require_fit(body.type(body.inputs()[0]), Type::tensor(DType::kInt64, Dims{}));
  require_fit(body.type(body.inputs()[1]), Type::tensor(DType::kBool, Dims{}));
}

void check_links(const Graph& graph, const Node& node) {
  std::vector<Type> types;
  for (const ValueId input : node.inputs) {
    require(input != kAbsent, "an input of a chain is missing");
    types.push_back(graph.type(input).without_shape());
  }
  const auto& links = node.attributes.prepared<Links>();
  require(!links.empty(), "a chain is empty");
  for (const Link& link : links) {
    const OpDef& definition = *link.definition;
    require(definition.has(kElementwise) && link.inputs.size() <= 3, "{} is no link",
            definition.name);
    SmallVector<ShapeInput> inputs;
    for (const int position : link.inputs) {
      require(position >= kAbsent && position < std::ssize(types), "a link reads a later one");
      inputs.push_back({position == kAbsent ? nullptr : &types[position]});
    }
    Type result;
    ShapeContext context(link.attributes, inputs, {&result, 1}, nullptr);
    infer_outputs(definition, context);
    require(result.dtype == link.dtype, "a link gives {}, not {}", result.dtype, link.dtype);
    types.push_back(result.without_shape());
  }
}

void check_join(const Graph& graph, const Node& node) {
  const auto are_weights = [&](ValueId input) {
    const Tensor* weights = graph.constant(input);
    return weights != nullptr && weights->size() > 0 && is_numeric(weights->dtype());
  };
  const int64_t axis = node.attributes.get<int64_t>("axis");
  require(node.op == "Concat" && std::ranges::all_of(node.inputs, are_weights) &&
              (axis == 0 || graph.type(node.outputs[0]).has_rank(2)),
          "it joins something else than weights");
}

/// An input's sizes are taken to be those of its symbols, so each further axis that has a symbol
/// must be among the `equal` ones, which a run compares.
void check_symbols(const Graph& graph, const SizeAssumptions& assumptions) {
  using Axis = std::pair<size_t, size_t>;
  std::set<std::pair<Axis, Axis>> equal;
  for (const auto& [first, second] : assumptions.equal) {
    equal.insert({{first.input, first.axis}, {second.input, second.axis}});
  }
  std::map<const Expression*, Axis> owners;
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    const Dims shape = graph.type(graph.inputs()[input]).shape.value_or(Dims{});
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto [owner, is_first] = owners.try_emplace(shape[axis].expression(), input, axis);
      require(shape[axis].is_number() || is_first || equal.contains({owner->second, {input, axis}}),
              "two sizes of the inputs are taken for one");
    }
  }
}

void check_layout(const Graph& graph, const Node& node) {
  const size_t subgraphs = node.op == "If" ? 2 : node.op == "Loop" ? 1 : 0;
  require(node.subgraphs.size() == subgraphs && !node.outputs.empty() &&
              std::ssize(node.outputs) <= node.definition->arity.max_outputs,
          "it has other subgraphs or outputs than its operator");
  for (const std::shared_ptr<Graph>& subgraph : node.subgraphs) {
    check_symbols(*subgraph, {});
  }
  if (node.op == "If") {
    check_branches(graph, node);
  } else if (node.op == "Loop") {
    check_loop(graph, node);
  } else if (node.op == kChainOp) {
    check_links(graph, node);
  } else if (node.op == kFailOp || node.op == kLengthOp) {
    const bool fails = node.op == kFailOp;
    require(node.attributes.integers(fails ? "dtypes" : "axes").size() ==
                (fails ? node.outputs : node.inputs).size(),
            "its list has another length");
  }
  if (node.attributes.has(kJoinsWeights)) {
    check_join(graph, node);
  }
}

bool is_as_declared(const Type& type, const TypeInfo& declared) {
  if (type.kind != declared.kind || type.dtype != declared.dtype) {
    return false;
  }
  return !type.element || (declared.element && is_as_declared(*type.element, *declared.element));
}

bool is_made_of_inputs(Dim dim, size_t symbols, int depth) {
  if (dim.is_number()) {
    return true;
  }
  const Expression& expression = *dim.expression();
  return expression.kind == Expression::Kind::kInput
             ? expression.index < symbols
             : depth > 0 && is_made_of_inputs(expression.left, symbols, depth - 1) &&
                   is_made_of_inputs(expression.right, symbols, depth - 1);
}

}  // namespace

bool lists_its_elements(const Type& type) {
  return type.contents && type.shape && all_numbers(*type.shape) &&
         element_count(to_sizes(*type.shape)) == std::ssize(*type.contents);
}

// The stored types stay, since their expressions are the ones that the rest of the graph uses. Each
// run holds those to the shape rules.
void check_cached_node(Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  try {
    check_layout(graph, node);
    const std::vector<Type> inferred = infer_types(graph, node);
    for (size_t i = 0; i < inferred.size(); ++i) {
      Type& stored = graph.value(node.outputs[i]).type;
      require_fit(stored, inferred[i]);
      require(!node.attributes.has(kJoinsWeights) || stored.shape == inferred[i].shape,
              "the joined weights have another shape");
      if (!lists_its_elements(stored) || !inferred[i].contents) {
        stored.contents.reset();
      }
    }
  } catch (const Error& error) {
    rethrow_in(node.origin.text, error);
  }
}

void check_cached_inputs(const LoweredModel& model, std::span<const ValueInfo> declared) {
  constexpr int kDeepestAssumption = 8;
  const Graph& graph = *model.graph;
  require(graph.inputs().size() == declared.size(), "it has other inputs");
  for (size_t i = 0; i < declared.size(); ++i) {
    require(is_as_declared(graph.type(graph.inputs()[i]), declared[i].type),
            "input '{}' has another type", declared[i].name);
  }
  check_symbols(graph, model.assumptions);
  const auto require_axis = [&](SizeAssumptions::Axis at) {
    const auto* shape = at.input < declared.size() ? &declared[at.input].type.shape : nullptr;
    require(shape != nullptr && *shape && at.axis < (*shape)->size(),
            "it assumes something of an axis that there is not");
  };
  const auto& [symbols, equal, positive] = model.assumptions;
  std::ranges::for_each(symbols, require_axis);
  for (const auto& [first, second] : equal) {
    require_axis(first);
    require_axis(second);
  }
  for (const Dim dim : positive) {
    require(is_made_of_inputs(dim, symbols.size(), kDeepestAssumption),
            "it assumes something of a size that no input has");
  }
}

}  // namespace tiercel
