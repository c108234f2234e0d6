#include "onnx/import.h"

#include <limits>
#include <set>

#include "onnx/expansion.h"
#include "onnx/scope.h"
#include "ops/activation.h"
#include "ops/control_flow.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

std::string origin_of(const NodeProto& node) {
  if (node.name.empty() && !node.outputs.empty()) {
    return fmt::format("the {} node that makes '{}'", node.op, node.outputs.front());
  }
  return fmt::format("node '{}' ({})", node.name, node.op);
}

std::string qualified_name(const NodeProto& node) {
  return fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op);
}

bool is_supported(const TypeInfo& type) {
  if (type.kind == ValueKind::kTensor) {
    return is_storable(type.dtype);
  }
  const bool keys_fit =
      type.kind != ValueKind::kMap || type.dtype == DType::kInt64 || type.dtype == DType::kString;
  return keys_fit && type.element && is_supported(*type.element);
}

Type shapeless_type(const TypeInfo& declared) {
  return declared.element
             ? Type::holding(declared.kind, shapeless_type(*declared.element), declared.dtype)
             : Type::tensor(declared.dtype);
}

Type input_type(const TypeInfo& declared, DimPool& pool) {
  if (declared.kind != ValueKind::kTensor) {
    return shapeless_type(declared);
  }
  Type type = Type::tensor(declared.dtype);
  if (declared.shape) {
    type.shape.emplace();
    for (const Dimension& dimension : *declared.shape) {
      type.shape->push_back(dimension.size >= 0 ? dimension.size : pool.input(dimension.name));
    }
  }
  return type;
}

/// Shapes are not compared: what exporters note about them is often wrong.
void check_output(const ValueInfo& declared, const Type& found) {
  if (is_supported(declared.type)) {
    const Type expected = shapeless_type(declared.type);
    require(expected.is_like(found) ||
                (expected.kind == ValueKind::kOptional && expected.element->is_like(found)),
            "output '{}' is declared as {}, but the graph computes {}", declared.name,
            to_string(declared.type), found);
  }
}

const GraphProto& graph_attribute(const NodeProto& node, std::string_view name) {
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.name == name && attribute.graph) {
      return *attribute.graph;
    }
  }
  fail(ErrorCode::kInvalidArgument, "the graph attribute '{}' is missing", name);
}

/// How many of the names count, given that optional ones at the end may be empty.
size_t named_count(const std::vector<std::string_view>& names) {
  size_t count = names.size();
  while (count > 0 && names[count - 1].empty()) {
    --count;
  }
  return count;
}

class Importer {
 public:
  Importer(const ModelProto& model, TensorReader& tensors) : model_(model), tensors_(tensors) {}

  /// Adds the initializers and nodes to a scope that has the inputs. Returns the outputs.
  std::vector<ValueId> import_body(const GraphProto& proto, Scope& scope,
                                   const std::set<std::string_view>& overridden = {}) {
    for (const TensorProto& initializer : proto.initializers) {
      if (!overridden.contains(initializer.name)) {
        scope.define(initializer.name, scope.graph().add_constant(tensors_.read(initializer)));
      }
    }
    for (const NodeProto& node : proto.nodes) {
      try {
        import_node(node, scope);
      } catch (const Error& error) {
        rethrow_in(origin_of(node), error);
      }
    }
    std::vector<ValueId> outputs;
    for (const ValueInfo& output : proto.outputs) {
      outputs.push_back(scope.find(output.name));
    }
    return outputs;
  }

 private:
  enum class CarriedRanks { kKept, kFree };

  void import_node(const NodeProto& proto, Scope& scope) {
    require(named_count(proto.outputs) > 0, "it has no outputs");
    std::vector<ValueId> inputs;
    for (size_t i = 0; i < named_count(proto.inputs); ++i) {
      inputs.push_back(proto.inputs[i].empty() ? kAbsent : scope.find(proto.inputs[i]));
    }
    Builder builder(scope.graph(), origin_of(proto));
    std::vector<ValueId> outputs;
    if (proto.op == "If") {
      outputs = import_if(proto, inputs, scope, builder);
    } else if (proto.op == "Loop") {
      outputs = import_loop(proto, inputs, scope, builder);
    } else {
      // The number of Split's outputs decides their sizes, named or not.
      const size_t count = proto.op == "Split" ? proto.outputs.size() : named_count(proto.outputs);
      const std::string op = qualified_name(proto);
      const Node node{.op = op, .inputs = inputs, .attributes = read_attributes(proto)};
      const auto opset = model_.metadata.opsets.find(
          std::string(proto.domain.empty() ? kOnnxDomain : proto.domain));
      outputs = add_onnx_node(
          builder,
          {node, opset != model_.metadata.opsets.end() ? opset->second : kNewestOpset, count});
    }
    require(named_count(proto.outputs) <= outputs.size(), "it names {} outputs, but computes {}",
            proto.outputs.size(), outputs.size());
    for (size_t i = 0; i < named_count(proto.outputs); ++i) {
      scope.define(proto.outputs[i], outputs[i]);
    }
  }

  Attributes read_attributes(const NodeProto& proto) {
    Attributes attributes;
    for (const AttributeProto& attribute : proto.attributes) {
      if (attribute.name.starts_with(kInternalPrefix)) {
        continue;
      }
      if (attribute.tensor) {
        // Attributes last as long as the program, which must not depend on the file.
        const Tensor view = tensors_.read(*attribute.tensor);
        attributes.set(attribute.name, proto.op == "Constant" ? view : view.to(view.dtype()));
      } else if (attribute.plain) {
        attributes.set(attribute.name, *attribute.plain);
      }
    }
    return attributes;
  }

  /// Finishes the subgraph of `inner`, and hands it and what it captures to `node`.
  void add_subgraph(const GraphProto& proto, const std::shared_ptr<Graph>& graph, Scope& inner,
                    Node& node) {
    for (const ValueId output : import_body(proto, inner)) {
      graph->add_output(output);
    }
    graph->remove_unused();
    node.subgraphs.push_back(graph);
    node.inputs.insert(node.inputs.end(), inner.captures().begin(), inner.captures().end());
  }

  std::vector<ValueId> import_if(const NodeProto& proto, const std::vector<ValueId>& inputs,
                                 Scope& scope, Builder& builder) {
    require(inputs.size() == 1, "expected 1 input, found {}", inputs.size());
    const std::array branches{&graph_attribute(proto, "then_branch"),
                              &graph_attribute(proto, "else_branch")};
    std::optional<double> condition = scalar_constant(scope.graph(), inputs[0]);
    if (const std::optional<Dims>& contents = scope.graph().type(inputs[0]).contents;
        contents && contents->size() == 1 && all_numbers(*contents)) {
      condition = static_cast<double>((*contents)[0].number());
    }
    if (condition) {
      Scope inlined(scope.graph(), &scope);
      return import_body(*branches[*condition != 0 ? 0 : 1], inlined);
    }
    Node node;
    node.op = "If";
    node.inputs = inputs;
    for (const GraphProto* branch : branches) {
      const auto graph = std::make_shared<Graph>(true);
      Scope inner(*graph, &scope);
      add_subgraph(*branch, graph, inner, node);
    }
    return builder.add_node(std::move(node), proto.outputs.size());
  }

  /// Returns whether each carried value keeps the rank that the body was typed for.
  bool add_loop_body(const GraphProto& proto, CarriedRanks ranks, Scope& scope, Node& node) {
    const size_t input_count = node.inputs.size();
    const auto body = std::make_shared<Graph>(true);
    Scope inner(*body, &scope);
    inner.add_input_like(proto.inputs[0].name, Type::tensor(DType::kInt64, Dims{}));
    inner.add_input_like(proto.inputs[1].name, Type::tensor(DType::kBool, Dims{}));
    for (size_t i = kFirstCarried; i < input_count; ++i) {
      require(node.inputs[i] != kAbsent, "input {} is missing", i);
      const Type& initial = scope.graph().type(node.inputs[i]);
      Type type = initial.without_shape();
      if (initial.shape && ranks == CarriedRanks::kKept) {
        type.shape = Dims(initial.shape->size(), body->dims().late());
      }
      inner.add_input_like(proto.inputs[i].name, type);
    }
    add_subgraph(proto, body, inner, node);
    for (size_t i = kFirstCarried; i < input_count; ++i) {
      const std::optional<Dims>& assumed = body->type(body->inputs()[i]).shape;
      if (assumed && !body->type(body->outputs()[i - 1]).has_rank(assumed->size())) {
        return false;
      }
    }
    return true;
  }

  std::vector<ValueId> import_loop(const NodeProto& proto, std::vector<ValueId> inputs,
                                   Scope& scope, Builder& builder) {
    const GraphProto& body = graph_attribute(proto, "body");
    inputs.resize(std::max(inputs.size(), kFirstCarried), kAbsent);
    const size_t carried = inputs.size() - kFirstCarried;
    require(body.inputs.size() == inputs.size() && body.outputs.size() > carried,
            "expected a body with {} inputs and at least {} outputs, found {} and {}",
            inputs.size(), carried + 1, body.inputs.size(), body.outputs.size());
    Node loop;
    loop.op = "Loop";
    loop.attributes.set(kCarriedCount, static_cast<int64_t>(carried));
    loop.attributes.set(kIgnoresCondition, inputs[0] != kAbsent && inputs[1] == kAbsent ? 1 : 0);
    if (inputs[0] == kAbsent) {
      inputs[0] = builder.integers({std::numeric_limits<int64_t>::max()});
    }
    if (inputs[1] == kAbsent) {
      inputs[1] = builder.scalar(1, DType::kBool);
    }
    loop.inputs = inputs;
    // Sizes may change from one iteration to the next, but ranks seldom do, and knowing them lets
    // the body be planned. Loops within a second attempt make only one, which bounds the work.
    Node node = loop;
    if (retrying_ || !add_loop_body(body, CarriedRanks::kKept, scope, node)) {
      const bool was_retrying = std::exchange(retrying_, true);
      node = loop;
      add_loop_body(body, CarriedRanks::kFree, scope, node);
      retrying_ = was_retrying;
    }
    return builder.add_node(std::move(node), body.outputs.size() - 1);
  }

  const ModelProto& model_;
  TensorReader& tensors_;
  bool retrying_ = false;
};

}  // namespace

std::vector<std::string> find_unsupported(const ModelProto& model) {
  struct Occurrences {
    int count = 0;
    std::string first;
  };
  std::map<std::string, Occurrences> found;
  const auto note = [&](const std::string& what, const std::string& where) {
    ++found.try_emplace(what, Occurrences{0, where}).first->second.count;
  };
  for (const ValueInfo& input : model.graph.inputs) {
    if (!is_supported(input.type)) {
      note("type " + to_string(input.type), fmt::format("input '{}'", input.name));
    }
  }
  for_each_graph(model.graph, [&](const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      if (!is_importable(qualified_name(node))) {
        note("operator " + qualified_name(node), origin_of(node));
      }
    }
    for (const TensorProto& tensor : graph.initializers) {
      if (!is_storable(tensor.dtype)) {
        note(fmt::format("type {}", tensor.dtype), fmt::format("initializer '{}'", tensor.name));
      }
    }
    if (graph.has_sparse_initializers) {
      note("sparse initializers", fmt::format("graph '{}'", graph.name));
    }
  });
  std::vector<std::string> lines;
  for (const auto& [what, where] : found) {
    const std::string others = where.count > 1 ? fmt::format(" and {} more", where.count - 1) : "";
    lines.push_back(fmt::format("{}, in {}{}", what, where.first, others));
  }
  return lines;
}

Graph import_model(const ModelProto& model, const std::vector<ValueInfo>& inputs,
                   TensorReader& tensors) {
  if (const std::vector<std::string> unsupported = find_unsupported(model); !unsupported.empty()) {
    fail(ErrorCode::kUnsupported, "expected only supported operators and types, found {}",
         join(unsupported, "; "));
  }
  Graph graph;
  Scope scope(graph, nullptr);
  std::set<std::string_view> input_names;
  for (const ValueInfo& input : inputs) {
    require(input_names.insert(input.name).second, "two inputs are named '{}'", input.name);
    scope.define(input.name, graph.add_input(input.name, input_type(input.type, graph.dims())));
  }
  Importer importer(model, tensors);
  const std::vector<ValueId> outputs = importer.import_body(model.graph, scope, input_names);
  for (size_t i = 0; i < outputs.size(); ++i) {
    check_output(model.graph.outputs[i], graph.type(outputs[i]));
    graph.add_output(outputs[i]);
  }
  graph.remove_unused();
  return graph;
}

}  // namespace tiercel
