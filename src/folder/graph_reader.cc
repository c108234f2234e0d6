// Reads a lowered graph. Each function has its mirror image in graph_writer.cc.
#include <bit>

#include "folder/graph_check.h"
#include "folder/graph_codec.h"
#include "ops/builder.h"
#include "ops/chain.h"
#include "ops/custom.h"
#include "ops/op_def.h"
#include "ops/recipe.h"
#include "tensor/tensor_access.h"
#include "tiercel/model.h"

namespace tiercel {
namespace {

/// Far more than import lets through.
constexpr size_t kMostAttributes = 1024;

/// What a graph and all within it share.
struct Tables {
  ReadElements read_elements;
  std::span<const CustomOperator> custom_operators;
  std::vector<const Graph*>& graphs;
  std::vector<std::shared_ptr<const NodeInfo>> source_nodes = {};
};

const OpDef& definition_of(std::string_view op) {
  const OpDef* definition = find_op(op);
  require(definition != nullptr, "there is no operator '{}'", op);
  return *definition;
}

class GraphReader {
 public:
  GraphReader(ByteReader& in, Tables& tables, int depth)
      : in_(in),
        tables_(tables),
        depth_(depth),
        graph_(std::make_shared<Graph>(in.number<bool>())) {
    check_nesting(depth);
  }

  LoweredModel read() {
    tables_.graphs.push_back(graph_.get());
    read_expressions();
    for (size_t count = in_.count(); count > 0; --count) {
      read_input();
    }
    for (size_t count = in_.count(); count > 0; --count) {
      read_node();
    }
    for (const ValueId output : read_uses()) {
      require(output != kAbsent, "an output is missing");
      graph_->add_output(output);
    }
    return {graph_, read_assumptions()};
  }

 private:
  using Axis = SizeAssumptions::Axis;

  Dim read_dim() {
    if (in_.number<bool>()) {
      return in_.number();
    }
    const auto found = expressions_.find(in_.number<size_t>());
    require(found != expressions_.end(), "a size is used before it is defined");
    return found->second;
  }

  void read_expressions() {
    using Kind = Expression::Kind;
    DimPool& pool = graph_->dims();
    for (size_t count = in_.count(); count > 0; --count) {
      const auto index = in_.number<size_t>();
      const auto kind = in_.choice(Kind::kUnlessZero);
      const std::string_view name = in_.text();
      const Dim left = read_dim();
      const Dim right = read_dim();
      const Dim dim = kind == Kind::kInput  ? pool.input(std::string(name))
                      : kind == Kind::kLate ? pool.late()
                                            : pool.intern(kind, left, right);
      dim.expression()->non_negative = in_.number<bool>();
      expressions_.emplace(index, dim);
    }
  }

  SizeAssumptions read_assumptions() {
    SizeAssumptions assumptions;
    const std::vector<Axis> symbols = in_.numbers<Axis>();
    for (const auto& [written_index, dim] : expressions_) {
      if (written_index < symbols.size()) {
        assumptions.symbols.push_back(symbols[written_index]);
      }
    }
    for (size_t count = in_.count(); count > 0; --count) {
      const std::vector<Axis> axes = in_.numbers<Axis>();
      require(axes.size() == 2, "expected two equal axes, found {}", axes.size());
      assumptions.equal.emplace_back(axes[0], axes[1]);
    }
    assumptions.positive = read_dims<std::vector<Dim>>();
    return assumptions;
  }

  template <class List>
  List read_dims() {
    List dims;
    for (size_t count = in_.number<size_t>(); count > 0; --count) {
      dims.push_back(read_dim());
    }
    return dims;
  }

  Type read_type(int depth = 0) {
    check_nesting(depth);
    Type type{in_.choice(ValueKind::kOptional), in_.number<DType>()};
    for (std::optional<Dims>* dims : {&type.shape, &type.contents}) {
      if (in_.number<bool>()) {
        *dims = read_dims<Dims>();
      }
    }
    if (in_.number<bool>()) {
      type.element = std::make_shared<const Type>(read_type(depth + 1));
    }
    require(
        type.is_tensor() ? is_storable(type.dtype) && !type.element : type.element && !type.shape,
        "a type is damaged");
    require_possible(type);
    return type;
  }

  float read_float() { return std::bit_cast<float>(in_.number<uint32_t>()); }

  Tensor read_tensor() {
    const DType dtype = storable_dtype(in_.number());
    const Shape shape = in_.numbers<int64_t>();
    if (dtype == DType::kString) {
      require(element_count(shape) <= std::ssize(in_.rest()), "a tensor lacks its strings");
      Tensor tensor = Tensor::allocate(dtype, shape);
      for (std::string& text : tensor.mutable_span<std::string>()) {
        text = in_.text();
      }
      return tensor;
    }
    Elements elements = tables_.read_elements(in_);
    return TensorAccess::view_unaligned(dtype, elements.bytes, shape, std::move(elements.owner));
  }

  void read_value(int64_t& value) { value = in_.number(); }
  void read_value(float& value) { value = read_float(); }
  void read_value(std::string& text) { text = in_.text(); }
  void read_value(Integers& values) { values = in_.numbers<int64_t>(); }
  void read_value(std::vector<float>& values) { values = in_.numbers<float>(); }
  void read_value(std::vector<Dim>& dims) { dims = read_dims<std::vector<Dim>>(); }
  void read_value(Strings& texts) { texts = in_.texts(); }
  void read_value(Prepared& /*table*/) {}

  void read_value(Activation& activation) {
    activation = {in_.choice(ActivationKind::kMish), read_float(), read_float()};
  }

  void read_value(Tensor& tensor) {
    const Tensor view = read_tensor();
    tensor = view.to(view.dtype());
  }

  template <size_t kIndex = 0>
  Attribute read_attribute(size_t index) {
    if constexpr (kIndex + 1 < std::variant_size_v<Attribute>) {
      if (index != kIndex) {
        return read_attribute<kIndex + 1>(index);
      }
    }
    Attribute attribute(std::in_place_index<kIndex>);
    read_value(std::get<kIndex>(attribute));
    return attribute;
  }

  Attributes read_entries() {
    Attributes attributes;
    for (size_t count = in_.count(); count > 0; --count) {
      const std::string_view name = in_.text();
      require(attributes.entries().size() < kMostAttributes, "a node has too many attributes");
      attributes.set(name, read_attribute(in_.index(std::variant_size_v<Attribute>)));
    }
    return attributes;
  }

  Prepared follow_recipe(const OpDef& definition) {
    Recipe recipe{std::string(in_.text()), std::string(in_.text()), read_entries()};
    if (definition.prepare != nullptr) {
      return definition.prepare(recipe.given);
    }
    for (const CustomOperator& custom : tables_.custom_operators) {
      if (custom.domain == recipe.domain && custom.name == recipe.op) {
        return custom_attributes(custom, recipe.given).get<Prepared>(kPrepared);
      }
    }
    fail(ErrorCode::kUnsupported, "it needs the custom operator '{}'", recipe.op);
  }

  const OpDef* read_operator(Attributes& attributes, bool is_link = false) {
    const OpDef& definition = definition_of(in_.text());
    attributes = read_entries();
    const TableForm form = in_.choice(TableForm::kType);
    require(form == TableForm::kNone ? !attributes.has(kPrepared) : form == table_form(definition),
            "{} has another kind of table", definition.name);
    require(!is_link || form != TableForm::kLinks, "a chain lies within a chain");
    if (form == TableForm::kType) {
      attributes.set(kPrepared, Prepared(std::make_shared<const Type>(read_type())));
    } else if (form == TableForm::kLinks) {
      attributes.set(kPrepared, Prepared(std::make_shared<const Links>(read_links())));
    } else if (form != TableForm::kNone) {
      attributes.set(kPrepared, follow_recipe(definition));
    }
    return &definition;
  }

  Links read_links() {
    Links links(in_.index(kMaxLinks + 1));
    for (Link& link : links) {
      link.definition = read_operator(link.attributes, /*is_link=*/true);
      link.origin = in_.text();
      link.inputs = in_.numbers<int>();
      link.dtype = in_.number<DType>();
    }
    return links;
  }

  Origin read_origin() {
    auto& known = tables_.source_nodes;
    Origin origin{std::string(in_.text())};
    for (size_t count = in_.count(); count > 0; --count) {
      const size_t index = in_.index(known.size() + 1);
      if (index == known.size()) {
        known.push_back(std::make_shared<NodeInfo>(
            NodeInfo{std::string(in_.text()), std::string(in_.text()), in_.texts(), in_.texts()}));
      }
      origin.nodes.push_back(known[index]);
    }
    return origin;
  }

  void describe(ValueId id) {
    graph_->value(id).name = in_.text();
    graph_->value(id).type = read_type();
  }

  void read_input() {
    const ValueId input = graph_->add_input({}, {});
    describe(input);
    const Type& type = graph_->type(input);
    const auto is_plain = [](Dim size) {
      return size.is_number() || size.expression()->kind == Expression::Kind::kInput;
    };
    // A subgraph knows the elements of the sizes that it captures.
    const bool may_know = depth_ > 0 && lists_its_elements(type) && all_numbers(*type.contents);
    require(
        (!type.contents || may_know) && std::ranges::all_of(type.shape.value_or(Dims{}), is_plain),
        "an input has the type {}", type);
  }

  /// Its type follows from its tensor.
  void read_constant() {
    const ValueId constant = graph_->add_constant(read_tensor());
    graph_->value(constant).name = in_.text();
  }

  std::vector<ValueId> read_uses() {
    std::vector<ValueId> ids(in_.count());
    for (ValueId& id : ids) {
      const auto next_id = static_cast<ValueId>(graph_->value_count());
      id = in_.number<ValueId>();
      require(id >= kAbsent && id <= next_id, "a value is used before it is defined");
      if (id == next_id) {
        read_constant();
      }
    }
    return ids;
  }

  void read_node() {
    Node node;
    node.definition = read_operator(node.attributes);
    node.op = node.definition->name;
    node.origin = read_origin();
    node.inputs = read_uses();
    for (size_t count = in_.count(); count > 0; --count) {
      node.subgraphs.push_back(GraphReader(in_, tables_, depth_ + 1).read().graph);
    }
    const NodeId id = graph_->add_node(std::move(node), in_.count());
    for (const ValueId output : graph_->node(id).outputs) {
      describe(output);
    }
    check_cached_node(*graph_, id);
  }

  ByteReader& in_;
  Tables& tables_;
  int depth_;
  std::shared_ptr<Graph> graph_;
  /// By the index that each had when it was written.
  std::map<size_t, Dim> expressions_;
};

}  // namespace

LoweredModel read_lowered(ByteReader& in, ReadElements read_elements,
                          std::span<const CustomOperator> custom_operators,
                          std::vector<const Graph*>& graphs) {
  Tables tables{read_elements, custom_operators, graphs};
  return GraphReader(in, tables, 0).read();
}

}  // namespace tiercel
