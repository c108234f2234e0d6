#include "onnx/expansion.h"

#include <unordered_map>

#include "ops/families.h"

namespace tiercel {

#define TIERCEL_FAMILY(name) std::span<const Expansion> name();
#include "onnx/expansions.inc"
#undef TIERCEL_FAMILY

namespace {

using Expand = decltype(Expansion::expand);

constexpr std::array kExpansionFamilies{
#define TIERCEL_FAMILY(name) name,
#include "onnx/expansions.inc"
#undef TIERCEL_FAMILY
};

const std::unordered_map<std::string_view, Expand>& expansions() {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, Expand> table;
    for (const auto family : kExpansionFamilies) {
      for (const Expansion& expansion : family()) {
        if (!table.emplace(expansion.name, expansion.expand).second) {
          fail(ErrorCode::kInternal, "the operator {} has two expansions", expansion.name);
        }
      }
    }
    for (const auto family : kOpFamilies) {
      for (const OpDef& definition : family()) {
        if (!definition.name.starts_with(kInternalPrefix)) {
          table.emplace(definition.name, add_as_is);
        }
      }
    }
    return table;
  }();
  return by_name;
}

/// A type of whole bytes that holds every value of a packed one.
DType unpacked(DType dtype) { return is_integer(dtype) ? DType::kInt8 : DType::kFloat8E4M3FN; }

/// Few operators take packed elements, and those only move them.
Outputs add_unpacked(Builder& builder, OnnxNode& node) {
  const DType first = dtype_of_input(builder, node);
  for (ValueId& value : node.inputs) {
    if (value != kAbsent && is_packed(builder.graph().type(value).dtype)) {
      value = builder.cast(value, unpacked(builder.graph().type(value).dtype));
    }
  }
  Outputs outputs = builder.add_node(node, node.output_count);
  if (is_packed(first) && builder.graph().type(outputs[0]).dtype == unpacked(first)) {
    outputs[0] = builder.cast(outputs[0], first);
  }
  return outputs;
}

}  // namespace

bool is_importable(std::string_view op) { return expansions().contains(op); }

std::vector<std::string_view> importable_operators() {
  std::vector<std::string_view> names;
  for (const auto& [name, expand] : expansions()) {
    names.push_back(name);
  }
  return names;
}

Outputs add_onnx_node(Builder& builder, const OnnxNode& node) {
  OnnxNode changed = node;
  Outputs outputs = expansions().at(node.op)(builder, changed);
  require(outputs.size() >= node.output_count, "expected at most {} outputs, found {}",
          outputs.size(), node.output_count);
  return outputs;
}

Outputs add_as_is(Builder& builder, OnnxNode& node) {
  const OpDef& definition = *find_op(node.op);
  const Arity arity = definition.arity;
  require(std::ssize(node.inputs) <= arity.max_inputs, "expected at most {} inputs, found {}",
          arity.max_inputs, node.inputs.size());
  require(node.output_count <= static_cast<size_t>(arity.max_outputs),
          "expected at most {} outputs, found {}", arity.max_outputs, node.output_count);
  const bool reads_packed = std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
    return id != kAbsent && is_packed(builder.graph().type(id).dtype);
  });
  if (reads_packed && !definition.has(kPacked)) {
    return add_unpacked(builder, node);
  }
  return builder.add_node(node, node.output_count);
}

ValueId input(const OnnxNode& node, size_t index) {
  require(node.input(index) != kAbsent, "input {} is missing", index);
  return node.inputs[index];
}

DType dtype_of_input(const Builder& builder, const OnnxNode& node) {
  return builder.graph().type(input(node, 0)).dtype;
}

std::optional<int64_t> rank_of(const Builder& builder, ValueId value) {
  const std::optional<Dims>& shape = builder.graph().type(value).shape;
  return shape ? std::optional(std::ssize(*shape)) : std::nullopt;
}

void move_list_to_input(Builder& builder, OnnxNode& node, std::string_view name, size_t index) {
  if (const auto* list = node.attributes.find<Integers>(name)) {
    node.set_input(index, builder.integers(*list));
    node.attributes.erase(name);
  }
}

void move_real_to_input(Builder& builder, OnnxNode& node, std::string_view name, size_t index) {
  if (node.attributes.has(name)) {
    const float value = node.attributes.real(name, 0);
    node.set_input(index, builder.scalar(value, dtype_of_input(builder, node)));
    node.attributes.erase(name);
  }
}

}  // namespace tiercel
