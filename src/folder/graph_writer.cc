// Writes a lowered graph. Each function has its mirror image in graph_reader.cc.
#include <bit>

#include "folder/graph_codec.h"
#include "ops/chain.h"
#include "ops/custom.h"
#include "ops/op_def.h"
#include "ops/recipe.h"
#include "tiercel/model.h"

namespace tiercel {
namespace {

/// What a graph and all within it share.
struct Tables {
  WriteElements write_elements;
  std::map<const Graph*, GraphNumbering> numberings = {};
  std::map<const NodeInfo*, size_t> source_nodes = {};
  size_t graph_count = 0;
};

class GraphWriter {
 public:
  GraphWriter(const Graph& graph, Tables& tables)
      : graph_(graph), tables_(tables), ids_(graph.value_count(), kAbsent) {}

  /// The expressions go first, though only the rest tells which are needed.
  void write(const SizeAssumptions& assumptions, ByteWriter& target) {
    const size_t number = tables_.graph_count++;
    out_.number(graph_.inputs().size());
    for (const ValueId input : graph_.inputs()) {
      define(input);
    }
    const std::vector<NodeId> order = graph_.schedule();
    out_.number(order.size());
    for (const NodeId id : order) {
      write_node(graph_.node(id));
    }
    write_uses(graph_.outputs());
    out_.numbers(assumptions.symbols);
    out_.number(assumptions.equal.size());
    for (const auto& [first, second] : assumptions.equal) {
      out_.numbers(std::vector{first, second});
    }
    write_dims(assumptions.positive);

    target.number(graph_.is_subgraph());
    write_expressions(target);
    target.append(out_);
    tables_.numberings.insert({&graph_, {number, std::move(ids_)}});
  }

 private:
  static void write_reference(Dim dim, ByteWriter& out) {
    out.number(dim.is_number());
    out.number(dim.is_number() ? dim.number() : static_cast<int64_t>(dim.expression()->index));
  }

  void note(Dim dim) {
    if (!dim.is_number()) {
      if (dim.expression()->pool != graph_.shared_dims().get()) {
        fail(ErrorCode::kInternal, "the size {} belongs to another graph", dim);
      }
      expressions_.emplace(dim.expression()->index, dim.expression());
    }
  }

  /// They keep their order, on which the simplifier's canonical forms rest.
  void write_expressions(ByteWriter& target) {
    for (auto entry = expressions_.end(); entry != expressions_.begin();) {
      --entry;
      note(entry->second->left);
      note(entry->second->right);
    }
    target.number(expressions_.size());
    for (const auto& [index, expression] : expressions_) {
      target.number(index);
      target.number(expression->kind);
      target.text(expression->name);
      write_reference(expression->left, target);
      write_reference(expression->right, target);
      target.number(expression->non_negative);
    }
  }

  void write_dims(std::span<const Dim> dims) {
    out_.number(dims.size());
    for (const Dim dim : dims) {
      note(dim);
      write_reference(dim, out_);
    }
  }

  void write_type(const Type& type) {
    out_.number(type.kind);
    out_.number(type.dtype);
    for (const std::optional<Dims>* dims : {&type.shape, &type.contents}) {
      out_.number(dims->has_value());
      if (*dims) {
        write_dims(**dims);
      }
    }
    out_.number(type.element != nullptr);
    if (type.element) {
      write_type(*type.element);
    }
  }

  void write_value(int64_t value) { out_.number(value); }
  void write_value(float value) { out_.number(std::bit_cast<uint32_t>(value)); }
  void write_value(const std::string& text) { out_.text(text); }
  void write_value(const Integers& values) { out_.numbers(values); }
  void write_value(const std::vector<float>& values) { out_.numbers(values); }
  void write_value(const std::vector<Dim>& dims) { write_dims(dims); }
  void write_value(const Strings& texts) { out_.texts(texts); }
  void write_value(const Prepared& /*table*/) {}

  void write_value(const Activation& activation) {
    out_.number(activation.kind);
    write_value(activation.alpha);
    write_value(activation.beta);
  }

  void write_value(const Tensor& tensor) {
    out_.number(tensor.dtype());
    out_.numbers(tensor.shape());
    if (tensor.dtype() == DType::kString) {
      for (const std::string& text : tensor.span<std::string>()) {
        out_.text(text);
      }
    } else {
      tables_.write_elements({static_cast<const char*>(tensor.data()), tensor.byte_size()}, out_);
    }
  }

  void write_entries(const Attributes& attributes) {
    out_.number(attributes.entries().size());
    for (const Attributes::Entry& entry : attributes.entries()) {
      out_.text(entry.first);
      out_.number(entry.second.index());
      std::visit([this](const auto& value) { this->write_value(value); }, entry.second);
    }
  }

  void write_operator(const OpDef& definition, const Attributes& attributes) {
    out_.text(definition.name);
    write_entries(attributes);
    const TableForm form = attributes.has(kPrepared) ? table_form(definition) : TableForm::kNone;
    if (attributes.has(kPrepared) && form == TableForm::kNone) {
      fail(ErrorCode::kInternal, "the table of a {} node cannot be saved", definition.name);
    }
    out_.number(form);
    if (form == TableForm::kType) {
      write_type(attributes.prepared<Type>());
    } else if (form == TableForm::kLinks) {
      write_links(attributes.prepared<Links>());
    } else if (form != TableForm::kNone) {
      const auto& recipe = *static_cast<const Recipe*>(attributes.get<Prepared>(kRecipe).get());
      out_.text(recipe.domain);
      out_.text(recipe.op);
      write_entries(recipe.given);
    }
  }

  void write_links(const Links& links) {
    out_.number(links.size());
    for (const Link& link : links) {
      write_operator(*link.definition, link.attributes);
      out_.text(link.origin);
      out_.numbers(link.inputs);
      out_.number(link.dtype);
    }
  }

  /// Each of the model's nodes is described where it is first named.
  void write_origin(const Origin& origin) {
    out_.text(origin.text);
    out_.number(origin.nodes.size());
    for (const auto& node : origin.nodes) {
      const auto [entry, is_new] =
          tables_.source_nodes.emplace(node.get(), tables_.source_nodes.size());
      out_.number(entry->second);
      if (is_new) {
        out_.text(node->name);
        out_.text(node->op);
        out_.texts(node->inputs);
        out_.texts(node->outputs);
      }
    }
  }

  void define(ValueId id) {
    ids_[id] = next_id_++;
    out_.text(graph_.value(id).name);
    write_type(graph_.type(id));
  }

  /// Likewise each constant.
  void write_uses(const std::vector<ValueId>& ids) {
    out_.number(ids.size());
    for (const ValueId id : ids) {
      if (id == kAbsent || ids_[id] != kAbsent) {
        out_.number(id == kAbsent ? kAbsent : ids_[id]);
      } else {
        out_.number(next_id_);
        ids_[id] = next_id_++;
        write_value(graph_.value(id).constant);
        out_.text(graph_.value(id).name);
      }
    }
  }

  void write_node(const Node& node) {
    write_operator(*node.definition, node.attributes);
    write_origin(node.origin);
    write_uses(node.inputs);
    out_.number(node.subgraphs.size());
    for (const auto& subgraph : node.subgraphs) {
      GraphWriter(*subgraph, tables_).write({}, out_);
    }
    out_.number(node.outputs.size());
    for (const ValueId output : node.outputs) {
      define(output);
    }
  }

  const Graph& graph_;
  Tables& tables_;
  ByteWriter out_;
  std::vector<ValueId> ids_;
  ValueId next_id_ = 0;
  std::map<size_t, const Expression*> expressions_;
};

}  // namespace

TableForm table_form(const OpDef& definition) {
  if (definition.name == kChainOp) {
    return TableForm::kLinks;
  }
  if (definition.name == "Optional") {
    return TableForm::kType;
  }
  if (definition.name == kCustomOp) {
    return TableForm::kCustomCall;
  }
  return definition.prepare != nullptr ? TableForm::kRecipe : TableForm::kNone;
}

std::map<const Graph*, GraphNumbering> write_lowered(const LoweredModel& model,
                                                     WriteElements write_elements,
                                                     ByteWriter& out) {
  Tables tables{write_elements};
  GraphWriter(*model.graph, tables).write(model.assumptions, out);
  return std::move(tables.numberings);
}

}  // namespace tiercel
