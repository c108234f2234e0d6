// The old forms of the common operators, and the common operators that others can express.
#include <cmath>

#include "onnx/expand/axis_runs.h"
#include "onnx/expansion.h"
#include "ops/matmul.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

Outputs upgrade_lists(Builder& builder, OnnxNode& node) {
  for (const std::string_view name : {"axes", "split", "shape"}) {
    move_list_to_input(builder, node, name, 1);
  }
  return add_as_is(builder, node);
}

Outputs upgrade_slice(Builder& builder, OnnxNode& node) {
  move_list_to_input(builder, node, "starts", 1);
  move_list_to_input(builder, node, "ends", 2);
  move_list_to_input(builder, node, "axes", 3);
  return add_as_is(builder, node);
}

Outputs upgrade_pad(Builder& builder, OnnxNode& node) {
  move_list_to_input(builder, node, node.opset == 1 ? "paddings" : "pads", 1);
  move_real_to_input(builder, node, "value", 2);
  return add_as_is(builder, node);
}

Outputs upgrade_clip(Builder& builder, OnnxNode& node) {
  if (node.opset >= 6 && node.opset < 11) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    node.attributes.set("min", node.attributes.real("min", -kLargest));
    node.attributes.set("max", node.attributes.real("max", kLargest));
  }
  move_real_to_input(builder, node, "min", 1);
  move_real_to_input(builder, node, "max", 2);
  const ValueId x = input(node, 0);
  const ValueId low = node.input(1);
  const ValueId high = node.input(2);
  if (low != kAbsent && high != kAbsent) {
    return add_as_is(builder, node);
  }
  if (low != kAbsent) {
    return {builder.add("Max", {x, low})};
  }
  return {high != kAbsent ? builder.add("Min", {x, high}) : x};
}

Outputs upgrade_concat(Builder& builder, OnnxNode& node) {
  if (node.opset < 4) {
    node.attributes.set("axis", node.attributes.integer("axis", 1));
  }
  return add_as_is(builder, node);
}

/// Opset 1 gives the lengths the type of the data.
Outputs upgrade_split(Builder& builder, OnnxNode& node) {
  if (node.opset == 1 && node.input(1) != kAbsent) {
    node.inputs[1] = builder.cast(node.inputs[1], DType::kInt64);
  }
  return upgrade_lists(builder, node);
}

ValueId rank_as_list(Builder& builder, ValueId value, int64_t first_axis = 0) {
  return builder.add("Shape", {builder.add("Shape", {value}, {{"start", first_axis}})});
}

ValueId list_of_ones(Builder& builder, ValueId length) {
  return builder.add("Expand", {builder.integers({1}), length});
}

/// Before opset 6, the inputs were a count and the one axis to repeat.
Outputs upgrade_tile(Builder& builder, OnnxNode& node) {
  if (node.opset >= 6 || node.inputs.size() != 3) {
    return add_as_is(builder, node);
  }
  const auto as_list = [&](size_t index) {
    return builder.add("Reshape",
                       {builder.cast(input(node, index), DType::kInt64), builder.integers({1})});
  };
  const ValueId ones = list_of_ones(builder, rank_as_list(builder, input(node, 0)));
  const ValueId repeats = builder.add("ScatterElements", {ones, as_list(2), as_list(1)});
  return {builder.add("Tile", {input(node, 0), repeats})};
}

/// What `align_second_operand` does, for ranks that only the run knows.
ValueId aligned_at_run_time(Builder& builder, ValueId first, ValueId second, int64_t axis) {
  const ValueId spare =
      builder.add("Sub", {rank_as_list(builder, first, axis), rank_as_list(builder, second)});
  const ValueId ones = list_of_ones(builder, builder.add("Max", {spare, builder.integers({0})}));
  const ValueId shape =
      builder.add("Concat", {builder.add("Shape", {second}), ones}, {{"axis", 0}});
  return builder.add("Reshape", {second, shape}, {{"allowzero", 1}});
}

/// Before opset 7, the second operand lined up at `axis` rather than at the end.
void align_second_operand(Builder& builder, OnnxNode& node, int64_t axis) {
  const std::optional<int64_t> first = rank_of(builder, input(node, 0));
  const std::optional<int64_t> second = rank_of(builder, input(node, 1));
  if (!first || !second) {
    node.inputs[1] = aligned_at_run_time(builder, node.inputs[0], node.inputs[1], axis);
    return;
  }
  Integers trailing;
  const int64_t start = *first == 0 ? 0 : static_cast<int64_t>(normalize_axis(axis, *first));
  for (int64_t added = *second; start + added < *first; ++added) {
    trailing.push_back(added);
  }
  node.inputs[1] = builder.add("Unsqueeze", {node.inputs[1], builder.integers(trailing)});
}

Outputs upgrade_binary(Builder& builder, OnnxNode& node) {
  if (node.opset < 7 && node.attributes.flag("broadcast") && node.attributes.has("axis")) {
    align_second_operand(builder, node, node.attributes.get<int64_t>("axis"));
  }
  return add_as_is(builder, node);
}

Outputs upgrade_prelu(Builder& builder, OnnxNode& node) {
  if (node.opset < 7 && rank_of(builder, input(node, 1)) == 1 &&
      rank_of(builder, input(node, 0)) != 1) {
    align_second_operand(builder, node, 1);
  }
  return add_as_is(builder, node);
}

/// Max, Min, Sum and Mean.
Outputs upgrade_variadic(Builder& builder, OnnxNode& node) {
  if (node.op == "Mean" && dtype_of_input(builder, node) == DType::kFloat16) {
    // The sum may be beyond what the type holds.
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      node.inputs[i] = builder.cast(input(node, i), DType::kFloat32);
    }
    return {builder.cast(upgrade_variadic(builder, node).front(), DType::kFloat16)};
  }
  const std::string_view op = node.op == "Max" || node.op == "Min" ? node.op : "Add";
  ValueId result = input(node, 0);
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    result = builder.add(op, {result, input(node, i)});
  }
  if (node.op == "Mean") {
    const auto count = static_cast<double>(node.inputs.size());
    result = builder.add("Div", {result, builder.scalar(count, dtype_of_input(builder, node))});
  }
  return {result};
}

Outputs upgrade_constant(Builder& builder, OnnxNode& node) {
  const Attributes& attributes = node.attributes;
  Tensor value;
  if (const auto* integer = attributes.find<int64_t>("value_int")) {
    value = make_tensor<int64_t>({*integer}, {});
  } else if (const auto* real = attributes.find<float>("value_float")) {
    value = make_tensor<float>({*real}, {});
  } else if (const auto* integers = attributes.find<Integers>("value_ints")) {
    value = make_tensor(*integers, {std::ssize(*integers)});
  } else if (const auto* reals = attributes.find<std::vector<float>>("value_floats")) {
    value = make_tensor(*reals, {std::ssize(*reals)});
  } else if (const auto* text = attributes.find<std::string>("value_string")) {
    value = make_tensor<std::string>({*text}, {});
  } else if (const auto* texts = attributes.find<Strings>("value_strings")) {
    value = make_tensor(*texts, {std::ssize(*texts)});
  } else {
    value = attributes.get<Tensor>(attributes.has("sparse_value") ? "sparse_value" : "value");
  }
  return {builder.graph().add_constant(value)};
}

Outputs upgrade_identity(Builder& /*builder*/, OnnxNode& node) { return {input(node, 0)}; }

Outputs upgrade_cast_like(Builder& builder, OnnxNode& node) {
  node.attributes.set("to", static_cast<int64_t>(builder.graph().type(input(node, 1)).dtype));
  return {builder.add("Cast", {input(node, 0)}, node.attributes)};
}

/// Before opset 6, the type went by its name in TensorProto.
Outputs upgrade_cast(Builder& builder, OnnxNode& node) {
  const auto is_named = [](const Attributes::Entry& entry) {
    return entry.first == "to" && std::holds_alternative<std::string>(entry.second);
  };
  if (std::any_of(node.attributes.entries().begin(), node.attributes.entries().end(), is_named)) {
    const size_t number = node.attributes.choice(
        "to", {"UNDEFINED", "FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64", "STRING",
               "BOOL", "FLOAT16", "DOUBLE", "UINT32", "UINT64"});
    node.attributes.set("to", static_cast<int64_t>(number));
  }
  return add_as_is(builder, node);
}

/// Unlike an operand of Add, Gemm's third input may not make the result larger.
void require_broadcast_to(const Type& product, const Type& addend) {
  if (product.shape && addend.shape) {
    const Dims sum = broadcast_shapes(*product.shape, *addend.shape);
    require(
        std::equal(sum.begin(), sum.end(), product.shape->begin(), product.shape->end(), may_equal),
        "expected input 2 to broadcast to {}, found {}", *product.shape, *addend.shape);
  }
}

Outputs upgrade_gemm(Builder& builder, OnnxNode& node) {
  const bool takes_any_rank = node.opset >= 29;
  for (size_t i = takes_any_rank ? 1 : 0; i < 2; ++i) {
    require(rank_of(builder, input(node, i)).value_or(2) == 2,
            "expected input {} to be a matrix, found {}", i, builder.graph().type(input(node, i)));
  }
  const DType dtype = dtype_of_input(builder, node);
  const bool scales = node.attributes.real("alpha", 1) != 1 || node.attributes.real("beta", 1) != 1;
  if (scales && is_float(dtype) && bit_width(dtype) == 16) {
    // The factors are float32, and may be beyond what the narrow type holds.
    for (ValueId& value : node.inputs) {
      value = builder.cast(value, DType::kFloat32);
    }
    return {builder.cast(upgrade_gemm(builder, node).front(), dtype)};
  }
  // Integers are multiplied as integers. A fractional factor makes the rest float64, whose result
  // is cut toward zero.
  const auto is_whole = [&](std::string_view name) {
    return node.attributes.real(name, 1) == std::trunc(node.attributes.real(name, 1));
  };
  const bool adds = node.input(2) != kAbsent && node.attributes.real("beta", 1) != 0;
  const bool stays = is_float(dtype) || (is_whole("alpha") && (!adds || is_whole("beta")));
  const DType wide = stays ? dtype : DType::kFloat64;
  const auto scaled = [&](ValueId value, std::string_view name) {
    const float factor = node.attributes.real(name, 1);
    value = stays ? value : builder.cast(value, wide);
    return factor == 1 ? value : builder.add("Mul", {value, builder.scalar(factor, wide)});
  };
  ValueId a = input(node, 0);
  if (node.attributes.flag("transA")) {
    a = takes_any_rank ? permute_runs(builder, a, {-2, -1}, {0, 2, 1})
                       : builder.add("Transpose", {a});
  }
  Attributes attributes;
  if (node.attributes.flag("transB")) {
    attributes.set(kTransposeB, 1);
  }
  ValueId result = scaled(builder.add("MatMul", {a, input(node, 1)}, attributes), "alpha");
  if (adds) {
    require_broadcast_to(builder.graph().type(result), builder.graph().type(node.input(2)));
    result = builder.add("Add", {result, scaled(node.input(2), "beta")});
  }
  return {stays ? result : builder.cast(result, dtype)};
}

/// Before opset 13, all axes from `axis` on were normalised together.
Outputs upgrade_softmax(Builder& builder, OnnxNode& node) {
  if (node.opset >= 13) {
    return add_as_is(builder, node);
  }
  const ValueId x = input(node, 0);
  const int64_t axis = node.attributes.integer("axis", 1);
  if (axis == -1 || axis == rank_of(builder, x).value_or(0) - 1) {
    return {builder.add(node.op, {x})};
  }
  const ValueId rows = builder.add(node.op, {builder.add("Flatten", {x}, {{"axis", axis}})});
  return {builder.add("Reshape", {rows, builder.add("Shape", {x})}, {{"allowzero", 1}})};
}

/// Upsample, and Resize before opset 11.
Outputs upgrade_resize(Builder& builder, OnnxNode& node) {
  if (node.op == "Resize" && node.opset >= 11) {
    return add_as_is(builder, node);
  }
  std::vector<float> scales;
  if (const auto* list = node.attributes.find<std::vector<float>>("scales")) {
    scales = *list;
  } else if (node.attributes.has("height_scale")) {
    scales = {1, 1, node.attributes.get<float>("height_scale"),
              node.attributes.get<float>("width_scale")};
  }
  const ValueId scales_value =
      scales.empty() ? input(node, 1)
                     : builder.graph().add_constant(make_tensor(scales, {std::ssize(scales)}));
  const std::string_view mode = node.attributes.text("mode", "nearest");
  return {builder.add("Resize", {input(node, 0), kAbsent, scales_value},
                      {{"mode", std::string(mode == "bilinear" ? "linear" : mode)},
                       {"coordinate_transformation_mode", "asymmetric"},
                       {"nearest_mode", "legacy"}})};
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"Add", upgrade_binary},
    {"And", upgrade_binary},
    {"Cast", upgrade_cast},
    {"CastLike", upgrade_cast_like},
    {"Clip", upgrade_clip},
    {"Concat", upgrade_concat},
    {"Constant", upgrade_constant},
    {"Div", upgrade_binary},
    {"Equal", upgrade_binary},
    {"Gemm", upgrade_gemm},
    {"Greater", upgrade_binary},
    {"Hardmax", upgrade_softmax},
    {"Identity", upgrade_identity},
    {"Less", upgrade_binary},
    {"LogSoftmax", upgrade_softmax},
    {"Max", upgrade_variadic},
    {"Mean", upgrade_variadic},
    {"Min", upgrade_variadic},
    {"Mul", upgrade_binary},
    {"Or", upgrade_binary},
    {"Pad", upgrade_pad},
    {"Pow", upgrade_binary},
    {"PRelu", upgrade_prelu},
    {"ReduceL1", upgrade_lists},
    {"ReduceL2", upgrade_lists},
    {"ReduceLogSum", upgrade_lists},
    {"ReduceLogSumExp", upgrade_lists},
    {"ReduceMax", upgrade_lists},
    {"ReduceMean", upgrade_lists},
    {"ReduceMin", upgrade_lists},
    {"ReduceProd", upgrade_lists},
    {"ReduceSum", upgrade_lists},
    {"ReduceSumSquare", upgrade_lists},
    {"Reshape", upgrade_lists},
    {"Resize", upgrade_resize},
    {"Slice", upgrade_slice},
    {"Softmax", upgrade_softmax},
    {"Split", upgrade_split},
    {"Squeeze", upgrade_lists},
    {"Sub", upgrade_binary},
    {"Sum", upgrade_variadic},
    {"Tile", upgrade_tile},
    {"Unsqueeze", upgrade_lists},
    {"Upsample", upgrade_resize},
    {"Xor", upgrade_binary},
});

}  // namespace

std::span<const Expansion> upgrade_expansions() { return kExpansions; }

}  // namespace tiercel
