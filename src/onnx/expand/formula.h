// What expansions into short formulas of other ONNX operators share.
#pragma once

#include <string_view>
#include <vector>

#include "onnx/expansion.h"
#include "tensor/dtype.h"

namespace tiercel {

/// Adds an operator as a model of this opset would name it, expansion and all.
inline ValueId add_standard(Builder& builder, std::string_view op, std::vector<ValueId> inputs,
                            Attributes attributes = {}, int64_t opset = 23) {
  OnnxNode node;
  node.op = op;
  node.inputs = std::move(inputs);
  node.attributes = std::move(attributes);
  node.opset = opset;
  node.output_count = 1;
  while (!node.inputs.empty() && node.inputs.back() == kAbsent) {
    node.inputs.pop_back();
  }
  return add_onnx_node(builder, node).front();
}

/// Those of the node's attributes that have one of the names.
inline Attributes attributes_named(const OnnxNode& node,
                                   std::initializer_list<std::string_view> names) {
  Attributes chosen;
  for (const auto& [name, value] : node.attributes.entries()) {
    if (std::find(names.begin(), names.end(), name) != names.end()) {
      chosen.set(name, value);
    }
  }
  return chosen;
}

/// The value as `dtype`, which costs no node if it is that already.
inline ValueId as_type(Builder& builder, ValueId value, DType dtype) {
  return builder.graph().type(value).dtype == dtype ? value : builder.cast(value, dtype);
}

/// `value * factor + shift` for floats. The two are float32, which a 16-bit type may not hold.
inline ValueId scale_and_shift(Builder& builder, ValueId value, float factor, float shift = 0) {
  const DType dtype = builder.graph().type(value).dtype;
  require(is_float(dtype), "expected floats, found {}", builder.graph().type(value));
  if (factor == 1 && shift == 0) {
    return value;
  }
  const DType wide = compute_dtype(dtype);
  value = as_type(builder, value, wide);
  value = factor == 1 ? value : builder.add("Mul", {value, builder.scalar(factor, wide)});
  value = shift == 0 ? value : builder.add("Add", {value, builder.scalar(shift, wide)});
  return as_type(builder, value, dtype);
}

}  // namespace tiercel
