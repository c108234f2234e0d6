#include "ops/builder.h"

#include <algorithm>

#include "ops/control_flow.h"
#include "ops/op_def.h"
#include "ops/recipe.h"

namespace tiercel {
namespace {

/// Leaves in `outputs` what the rule had found if it throws.
void infer_into(Graph& graph, const Node& node, std::vector<Type>& outputs) {
  std::vector<ShapeInput> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) {
    inputs.push_back(
        input == kAbsent
            ? ShapeInput{}
            : ShapeInput{&graph.type(input), TensorAccess::elements(graph.value(input).constant)});
  }
  outputs.resize(node.outputs.size());
  ShapeContext context(node.attributes, inputs, outputs, &graph.dims(), node.subgraphs);
  infer_outputs(*node.definition, context);
  std::ranges::for_each(outputs, require_possible);
}

}  // namespace

void require_possible(const Type& type) {
  if (!type.shape) {
    return;
  }
  for (const Dim size : *type.shape) {
    require(may_be_at_least(size, 0), "the shape {} has a negative size", *type.shape);
  }
  if (all_numbers(*type.shape)) {
    byte_count(type.dtype, to_sizes(*type.shape));
  }
}

ValueId Builder::add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes) {
  Node node;
  node.op = op;
  node.inputs = std::move(inputs);
  node.attributes = std::move(attributes);
  return add_node(std::move(node), 1).front();
}

const std::vector<ValueId>& Builder::add_node(Node node, size_t output_count) {
  node.definition = find_op(node.op);
  if (node.definition == nullptr) {
    fail(ErrorCode::kInternal, "there is no operator '{}'", node.op);
  }
  node.op = node.definition->name;
  node.origin = origin_;
  if (node.definition->prepare != nullptr && !node.attributes.has(kPrepared)) {
    Prepared recipe = std::make_shared<Recipe>(Recipe{{}, std::string(node.op), node.attributes});
    Prepared table = node.definition->prepare(node.attributes);
    node.attributes.set(kPrepared, std::move(table));
    node.attributes.set(kRecipe, std::move(recipe));
  }
  const NodeId id = graph_.add_node(std::move(node), output_count);
  infer_node(graph_, id);
  return graph_.node(id).outputs;
}

ValueId Builder::cast(ValueId value, DType to) {
  return add("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
}

ValueId Builder::integers(const Integers& values) {
  return graph_.add_constant(make_tensor(values, {std::ssize(values)}));
}

ValueId Builder::scalar(double value, DType dtype) {
  return graph_.add_constant(make_tensor<double>({value}, {}, dtype));
}

std::vector<Type> infer_types(Graph& graph, const Node& node) {
  std::vector<Type> outputs;
  infer_into(graph, node, outputs);
  return outputs;
}

void infer_node(Graph& graph, NodeId id) {
  Node& node = graph.node(id);
  std::vector<Type> outputs;
  try {
    infer_into(graph, node, outputs);
  } catch (const Error& error) {
    if (!graph.is_subgraph() || error.code() != ErrorCode::kInvalidArgument ||
        node.definition->has(kSizesItself)) {
      throw;
    }
    Integers dtypes;
    for (Type& type : outputs) {
      type = Type::tensor(is_storable(type.dtype) ? type.dtype : DType::kFloat32);
      dtypes.push_back(static_cast<int64_t>(type.dtype));
    }
    node.op = kFailOp;
    node.definition = find_op(kFailOp);
    node.attributes = {{"message", error.what()}, {"dtypes", dtypes}};
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    graph.set_type(node.outputs[i], std::move(outputs[i]));
  }
}

}  // namespace tiercel
