#include "onnx/import.h"

#include <algorithm>

#include "onnx/expansion.h"
#include "onnx/scope.h"
#include "onnx/subgraphs.h"
#include "onnx/support.h"
#include "ops/activation.h"
#include "ops/control_flow.h"
#include "ops/custom.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

/// Counts one more level for as long as it lives, since an error may be deferred and import go on.
class Level {
 public:
  explicit Level(int& depth) : depth_(depth) { ++depth_; }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  int& depth_;
};

Type input_type(const TypeInfo& declared, DimPool& pool) {
  Type type = shapeless_type(declared);
  if (declared.shape) {
    type.shape.emplace();
    for (const Dimension& dimension : *declared.shape) {
      type.shape->push_back(dimension.size >= 0 ? dimension.size : pool.input(dimension.name));
    }
  }
  return type;
}

/// Converters declare float64 for the results of ai.onnx.ml operators, which are always float32.
ValueId with_declared_floats(Graph& graph, const ValueInfo& declared, ValueId output) {
  const bool widens = declared.type.kind == ValueKind::kTensor &&
                      declared.type.dtype == DType::kFloat64 &&
                      graph.type(output).dtype == DType::kFloat32;
  return widens ? Builder(graph, {fmt::format("output '{}'", declared.name)})
                      .cast(output, DType::kFloat64)
                : output;
}

/// PyTorch writes `unbind` as a split into parts of 1 with keepdims=0, which the specification
/// ignores once the parts' length is given.
void mend_unbind(const Graph& graph, OnnxNode& node) {
  if (node.inputs.size() == 2 && !node.attributes.flag("keepdims", true) &&
      scalar_constant(graph, node.inputs[1]) == 1.0 && graph.type(node.inputs[1]).has_rank(0)) {
    node.inputs.pop_back();
  }
}

/// PyTorch puts the last output on the last input even if a scale gives a fractional length, and so
/// does ONNX since the release that brought opset 29.
void mend_corners(OnnxNode& node) {
  constexpr std::string_view kMapping = "coordinate_transformation_mode";
  if (node.attributes.text(kMapping, "") == "align_corners") {
    node.attributes.set(kMapping, "align_rounded_corners");
  }
}

/// Shapes are not compared: what exporters note about them is often wrong.
void check_output(const ValueInfo& declared, const Type& found) {
  if (is_supported(declared.type)) {
    const Type expected = shapeless_type(declared.type);
    require(expected.is_like(found) || expected.is_like(Type::optional(found)),
            "output '{}' is declared as {}, but the graph computes {}", declared.name,
            to_string(declared.type), found);
  }
}

/// How many of the names count, given that optional ones at the end may be empty.
size_t named_count(const std::vector<std::string_view>& names) {
  size_t count = names.size();
  while (count > 0 && names[count - 1].empty()) {
    --count;
  }
  return count;
}

/// A branch may be meant for inputs of another rank, and never run with these. So where an
/// expansion refuses its inputs, as where a shape rule does, the error waits for the node to run.
Outputs add_or_defer_failure(Builder& builder, const OnnxNode& node) {
  try {
    return add_onnx_node(builder, node);
  } catch (const Error& error) {
    const Graph& graph = builder.graph();
    const OpDef* definition = find_op(node.op);
    const bool is_plain = node.input(0) != kAbsent && graph.type(node.inputs[0]).is_tensor() &&
                          (definition == nullptr || !definition->has(kSizesItself));
    if (!graph.is_subgraph() || error.code() != ErrorCode::kInvalidArgument || !is_plain) {
      throw;
    }
    const Integers dtypes(node.output_count, static_cast<int64_t>(dtype_of_input(builder, node)));
    const Attributes attributes{{"message", error.what()}, {"dtypes", dtypes}};
    return builder.add_node({.op = kFailOp, .attributes = attributes}, node.output_count);
  }
}

/// A call of a local function whose body is being imported.
struct Call {
  const FunctionProto& function;
  const NodeProto& node;
  const Call* outer;
};

/// An attribute, and the call within which it was written. Both may be null.
struct Argument {
  const AttributeProto* attribute;
  const Call* call;
};

const AttributeProto* find_named(const std::vector<AttributeProto>& attributes,
                                 std::string_view name) {
  const auto found = std::find_if(attributes.begin(), attributes.end(),
                                  [&](const AttributeProto& own) { return own.name == name; });
  return found == attributes.end() ? nullptr : &*found;
}

/// Follows an attribute that stands for one of the calling node's.
Argument resolve(const AttributeProto* attribute, const Call* call) {
  if (attribute == nullptr || attribute->reference.empty()) {
    return {attribute, call};
  }
  require(call != nullptr, "the attribute '{}' refers to '{}' outside a function", attribute->name,
          attribute->reference);
  const Argument given =
      resolve(find_named(call->node.attributes, attribute->reference), call->outer);
  if (given.attribute != nullptr) {
    return given;
  }
  return {find_named(call->function.defaults, attribute->reference), nullptr};
}

size_t listed_bytes(const Attribute& value) {
  if (const auto* texts = std::get_if<Strings>(&value)) {
    const auto add = [](size_t sum, const std::string& text) {
      return sum + sizeof(std::string) + text.size();
    };
    return std::accumulate(texts->begin(), texts->end(), size_t{0}, add);
  }
  const auto measure = [](const auto& held) -> size_t {
    if constexpr (std::ranges::contiguous_range<decltype(held)>) {
      return std::span(held).size_bytes();
    }
    return 0;
  };
  return std::visit(measure, value);
}

/// About what a node takes in a graph. Tensors are charged for when they are made.
int64_t described_bytes(const NodeProto& proto, const OnnxNode& node) {
  constexpr size_t kBytesOfNode = 1024;
  size_t bytes = kBytesOfNode + node.origin.text.size();
  for (const auto* names : {&proto.inputs, &proto.outputs}) {
    for (const std::string_view name : *names) {
      bytes += sizeof(std::string) + name.size();
    }
  }
  for (const auto& [name, value] : node.attributes.entries()) {
    bytes += sizeof(Attributes::Entry) + name.size() + listed_bytes(value);
  }
  return static_cast<int64_t>(bytes);
}

class Importer {
 public:
  Importer(const ModelProto& model, TensorReader& tensors,
           std::span<const CustomOperator> custom_operators)
      : model_(model), tensors_(tensors), custom_operators_(custom_operators) {}

  /// Adds the initializers and nodes to a scope that has the inputs. Returns the outputs.
  Outputs import_body(const GraphProto& proto, Scope& scope, const Call* call) {
    // Of initializers that share a name, the last counts.
    for (auto tensor = proto.initializers.rbegin(); tensor != proto.initializers.rend(); ++tensor) {
      if (!scope.has_own(tensor->name)) {
        scope.define(tensor->name, scope.graph().add_constant(tensors_.read(*tensor)));
      }
    }
    for (const NodeProto& node : proto.nodes) {
      try {
        import_node(node, scope, call);
      } catch (const Error& error) {
        rethrow_in(origin_of(node), error);
      }
    }
    Outputs outputs;
    for (const ValueInfo& output : proto.outputs) {
      outputs.push_back(scope.find(output.name));
      require(outputs.back() != kAbsent, "output '{}' is an input that was left out", output.name);
    }
    return outputs;
  }

 private:
  class Site final : public NodeSite {
   public:
    Site(Importer& importer, const NodeProto& node, Scope& scope, const Call* call)
        : NodeSite(scope, importer.loop_retries_), importer_(importer), node_(node), call_(call) {}

    bool has(std::string_view name) const override {
      const AttributeProto* attribute = argument(name).attribute;
      return attribute != nullptr && attribute->graph;
    }

    const GraphProto& graph(std::string_view name) const override {
      require(has(name), "the graph attribute '{}' is missing", name);
      return *argument(name).attribute->graph;
    }

    Outputs inline_within(Scope& parent, std::string_view name,
                          const std::vector<ValueId>& inputs) const override {
      const GraphProto& proto = graph(name);
      // Old models list a graph's initializers among its inputs too.
      require(proto.inputs.size() >= inputs.size() &&
                  proto.inputs.size() <= inputs.size() + proto.initializers.size(),
              "expected the graph '{}' to have {} inputs, found {}", name, inputs.size(),
              proto.inputs.size());
      // Calls can put graphs within each other that the file keeps apart.
      const Level level(importer_.graph_depth_);
      check_nesting(importer_.graph_depth_);
      Scope inner(parent.graph(), &parent);
      for (size_t i = 0; i < inputs.size(); ++i) {
        inner.define(proto.inputs[i].name, inputs[i]);
      }
      return importer_.import_body(proto, inner, argument(name).call);
    }

   private:
    Argument argument(std::string_view name) const {
      return resolve(find_named(node_.attributes, name), call_);
    }

    Importer& importer_;
    const NodeProto& node_;
    const Call* call_;
  };

  /// A graph that is handed from function to function multiplies in ways that no survey sees. The
  /// margin is for loops, whose bodies may be imported more than once.
  void count_node(const NodeProto& proto) {
    const int64_t size = inlined_size(proto);
    loop_retries_.nodes += loop_retries_.depth > 0 ? size : 0;
    inlined_nodes_ += call_depth_ > 0 ? size : 0;
    if (inlined_nodes_ > 4 * kMaxInlinedNodes) {
      fail(ErrorCode::kUnsupported, "functions come to more than {} nodes", kMaxInlinedNodes);
    }
  }

  void import_node(const NodeProto& proto, Scope& scope, const Call* call) {
    count_node(proto);
    const size_t named = named_count(proto.outputs);
    if (named == 0) {
      return;
    }
    std::vector<ValueId> inputs;
    inputs.reserve(proto.inputs.size());
    for (const std::string_view name : proto.inputs) {
      inputs.push_back(name.empty() ? kAbsent : scope.find(name));
    }
    while (!inputs.empty() && inputs.back() == kAbsent) {
      inputs.pop_back();
    }
    const Outputs outputs = compute(proto, std::move(inputs), scope, call);
    require(named <= outputs.size(), "it names {} outputs, but computes {}", named, outputs.size());
    for (size_t i = 0; i < named; ++i) {
      scope.define(proto.outputs[i], outputs[i]);
    }
  }

  Outputs compute(const NodeProto& proto, std::vector<ValueId> inputs, Scope& scope,
                  const Call* call) {
    const CustomOperator* custom = find_custom_operator(custom_operators_, proto);
    if (const FunctionProto* function = find_function(model_, proto); function && !custom) {
      return inline_function({*function, proto, call}, inputs, scope);
    }
    const std::string op = qualified_name(proto);
    const Site site(*this, proto, scope, call);
    // The number of Split's outputs decides their sizes, named or not.
    const size_t count = op == "Split" ? proto.outputs.size() : named_count(proto.outputs);
    OnnxNode node{
        {.op = op, .inputs = std::move(inputs), .attributes = read_attributes(proto, call)},
        opset_of(proto, call),
        count,
        &site};
    node.origin = {origin_of(proto) + (call != nullptr ? " in " + origin_of(call->node) : ""),
                   {std::make_shared<NodeInfo>(node_info(proto))}};
    charge_.add(described_bytes(proto, node));
    Builder builder(scope.graph(), node.origin);
    if (custom != nullptr) {
      node.op = kCustomOp;
      node.attributes = custom_attributes(*custom, node.attributes);
      return builder.add_node(node, count);
    }
    const bool is_from_pytorch = model_.metadata.producer_name == "pytorch";
    if (op == "SplitToSequence" && is_from_pytorch) {
      mend_unbind(scope.graph(), node);
    } else if (op == "Resize" && (is_from_pytorch || node.opset >= 29)) {
      mend_corners(node);
    }
    if (const SubgraphImport import = find_subgraph_import(op)) {
      return import(builder, node, site);
    }
    // A function's default for an attribute is the one place that the survey does not look.
    require(is_importable(op), "there is no operator {}", op);
    return add_or_defer_failure(builder, node);
  }

  /// The body can see the caller's names, because a graph passed to it as an attribute may.
  Outputs inline_function(const Call& call, const std::vector<ValueId>& inputs, Scope& scope) {
    const std::vector<ValueInfo>& parameters = call.function.body.inputs;
    require(inputs.size() <= parameters.size(), "expected at most {} inputs, found {}",
            parameters.size(), inputs.size());
    const Level level(call_depth_);
    if (call_depth_ > kMaxCallDepth) {
      fail(ErrorCode::kUnsupported, "functions nest more than {} deep", kMaxCallDepth);
    }
    Scope inner(scope.graph(), &scope);
    for (size_t i = 0; i < parameters.size(); ++i) {
      inner.define(parameters[i].name, i < inputs.size() ? inputs[i] : kAbsent);
    }
    return import_body(call.function.body, inner, &call);
  }

  int64_t opset_of(const NodeProto& node, const Call* call) const {
    const std::string domain(node.domain.empty() ? kOnnxDomain : node.domain);
    if (call != nullptr && call->function.opsets.contains(domain)) {
      return call->function.opsets.at(domain);
    }
    const auto found = model_.metadata.opsets.find(domain);
    return found != model_.metadata.opsets.end() ? found->second : newest_opset(domain);
  }

  Attributes read_attributes(const NodeProto& proto, const Call* call) {
    Attributes attributes;
    for (const AttributeProto& written : proto.attributes) {
      const AttributeProto* attribute = resolve(&written, call).attribute;
      if (attribute == nullptr || written.name.starts_with(kInternalPrefix)) {
        continue;
      }
      if (attribute->tensor) {
        // Attributes last as long as the program, which must not depend on the file.
        const Tensor view = tensors_.read(*attribute->tensor);
        const bool is_constant = proto.op == "Constant" && proto.domain.empty();
        attributes.set(written.name, is_constant ? view : view.to(view.dtype()));
      } else if (attribute->type && qualified_name(proto) == "Optional") {
        require(is_supported(*attribute->type), "cannot hold {}", to_string(*attribute->type));
        attributes.set(kPrepared, std::make_shared<const Type>(shapeless_type(*attribute->type)));
      } else if (attribute->plain) {
        attributes.set(written.name, *attribute->plain);
      }
    }
    return attributes;
  }

  const ModelProto& model_;
  TensorReader& tensors_;
  std::span<const CustomOperator> custom_operators_;
  int call_depth_ = 0;
  int graph_depth_ = 0;
  LoopRetries loop_retries_;
  int64_t inlined_nodes_ = 0;
  /// Each call of a function copies its nodes, so a small file can describe a huge graph.
  MemoryCharge charge_;
};

}  // namespace

Graph import_model(const ModelProto& model, const std::vector<ValueInfo>& inputs,
                   TensorReader& tensors, std::span<const CustomOperator> custom_operators,
                   std::span<const std::string> intermediates) {
  const std::vector<std::string> unsupported = find_unsupported(model, custom_operators);
  if (!unsupported.empty()) {
    fail(ErrorCode::kUnsupported, "expected only supported operators and types, found {}",
         join(unsupported, "; "));
  }
  Graph graph;
  Scope scope(graph, nullptr);
  for (const ValueInfo& input : inputs) {
    require(!scope.has_own(input.name), "two inputs are named '{}'", input.name);
    const size_t rank = input.type.shape ? input.type.shape->size() : 0;
    require(rank <= kMaxRank, "input '{}': expected at most {} axes, found {}", input.name,
            kMaxRank, rank);
    scope.define(input.name, graph.add_input(input.name, input_type(input.type, graph.dims())));
  }
  const Outputs outputs =
      Importer(model, tensors, custom_operators).import_body(model.graph, scope, nullptr);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueId output = with_declared_floats(graph, model.graph.outputs[i], outputs[i]);
    check_output(model.graph.outputs[i], graph.type(output));
    graph.add_output(output);
  }
  for (const std::string& name : intermediates) {
    graph.add_output(scope.find(name));
  }
  graph.remove_unused();
  return graph;
}

}  // namespace tiercel
