#include "ir/text.h"

#include <array>
#include <unordered_map>

namespace tiercel {
namespace {

struct AttributeText {
  std::string operator()(const Tensor& tensor) const {
    return fmt::format("{}{}", tensor.dtype(), to_string(tensor.shape()));
  }

  std::string operator()(const Activation& activation) const {
    constexpr auto kNames = std::to_array<std::string_view>(
        {"clamp", "leaky_relu", "hard_sigmoid", "hard_swish", "sigmoid", "swish", "tanh", "exp",
         "gelu", "tanh_gelu", "elu", "mish"});
    return fmt::format("{}({}, {})", kNames.at(static_cast<size_t>(activation.kind)),
                       activation.alpha, activation.beta);
  }

  std::string operator()(const Prepared& /*table*/) const { return "..."; }
  template <class T>
  std::string operator()(const std::vector<T>& items) const {
    return "[" + join(items) + "]";
  }

  template <class T>
  std::string operator()(const T& value) const {
    return fmt::format("{}", value);
  }
};

class Printer {
 public:
  Printer(const Graph& graph, std::string indent) : graph_(graph), indent_(std::move(indent)) {}

  std::string print() {
    std::string text;
    for (const NodeId id : graph_.schedule()) {
      text += line(graph_.node(id));
    }
    return text + indent_ + "return " + names(graph_.outputs()) + "\n";
  }

 private:
  std::string name(ValueId id) {
    if (id == kAbsent) {
      return "_";
    }
    const GraphValue& value = graph_.value(id);
    if (!value.name.empty()) {
      return value.name;
    }
    if (graph_.constant(id) != nullptr) {
      return to_string(value.type);
    }
    return fmt::format("%{}", numbers_.try_emplace(id, numbers_.size()).first->second);
  }

  std::string names(const std::vector<ValueId>& ids) {
    std::vector<std::string> texts;
    texts.reserve(ids.size());
    for (const ValueId id : ids) {
      texts.push_back(name(id));
    }
    return join(texts);
  }

  std::string line(const Node& node) {
    std::string text = indent_ + names(node.outputs);
    text += fmt::format(" = {}({})", node.op, names(node.inputs));
    for (const auto& [key, value] : node.attributes.entries()) {
      text += fmt::format(" {}={}", key, std::visit(AttributeText{}, value));
    }
    for (const auto& subgraph : node.subgraphs) {
      text += " {\n" + Printer(*subgraph, indent_ + "  ").print() + indent_ + "}";
    }
    return text + "\n";
  }

  const Graph& graph_;
  std::string indent_;
  std::unordered_map<ValueId, size_t> numbers_;
};

}  // namespace

std::string to_string(const Type& type) {
  if (!type.is_tensor()) {
    const std::string key = type.kind == ValueKind::kMap ? fmt::format("{}, ", type.dtype) : "";
    return fmt::format("{}<{}{}>", to_string(type.kind), key, *type.element);
  }
  return fmt::format("{}{}", type.dtype, type.shape ? to_string(*type.shape) : "[...]");
}

std::string to_text(const Graph& graph) { return Printer(graph, "").print(); }

}  // namespace tiercel
