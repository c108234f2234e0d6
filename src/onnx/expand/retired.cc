// The experimental operators that ONNX dropped with version 1.5 or before, which old models still
// name.
#include "onnx/expand/axis_runs.h"
#include "onnx/expand/formula.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

Outputs expand_affine(Builder& builder, OnnxNode& node) {
  return {scale_and_shift(builder, input(node, 0), node.attributes.real("alpha", 1),
                          node.attributes.real("beta", 0))};
}

Outputs expand_scale(Builder& builder, OnnxNode& node) {
  return {scale_and_shift(builder, input(node, 0), node.attributes.real("scale", 1))};
}

/// ScaledTanh and ParametricSoftplus: alpha * f(beta * x).
Outputs expand_scaled_activation(Builder& builder, OnnxNode& node) {
  const DType dtype = dtype_of_input(builder, node);
  ValueId value = as_type(builder, input(node, 0), compute_dtype(dtype));
  value = scale_and_shift(builder, value, node.attributes.real("beta", 1));
  value = add_standard(builder, node.op == "ScaledTanh" ? "Tanh" : "Softplus", {value});
  value = scale_and_shift(builder, value, node.attributes.real("alpha", 1));
  return {as_type(builder, value, dtype)};
}

/// The shape of the first input, which must be a batch of pictures. Absent if the rank is unknown.
std::optional<Dims> picture_shape(const Builder& builder, const OnnxNode& node) {
  const Type& type = builder.graph().type(input(node, 0));
  require(!type.shape || type.has_rank(4), "expected an input of 4 axes, found {}", type);
  return type.shape;
}

Outputs expand_image_scaler(Builder& builder, OnnxNode& node) {
  const std::optional<Dims> shape = picture_shape(builder, node);
  const DType dtype = dtype_of_input(builder, node);
  const DType wide = compute_dtype(dtype);
  ValueId value = scale_and_shift(builder, as_type(builder, input(node, 0), wide),
                                  node.attributes.real("scale", 1));
  if (const std::span<const float> bias = node.attributes.reals("bias"); !bias.empty()) {
    require(!shape || may_equal((*shape)[1], std::ssize(bias)),
            "expected {} channels, as 'bias' has, found the shape {}", bias.size(),
            shape.value_or(Dims{}));
    const Tensor shifts =
        make_tensor(std::vector(bias.begin(), bias.end()), {std::ssize(bias), 1, 1}, wide);
    value = builder.add("Add", {value, builder.graph().add_constant(shifts)});
  }
  return {as_type(builder, value, dtype)};
}

Integers crop_list(const OnnxNode& node, std::string_view name, size_t count) {
  const Sizes list = Sizes::from(node.attributes.integers(name));
  const bool in_range = std::all_of(list.begin(), list.end(),
                                    [](int64_t size) { return size >= 0 && size < kPastLastAxis; });
  require(list.empty() || (list.size() == count && in_range),
          "expected '{}' to list {} sizes of 0 or more, found {}", name, count, list);
  return to_shape(list);
}

/// `border` is left, top, right and bottom. A `scale` of height and width overrides the last two.
Outputs expand_crop(Builder& builder, OnnxNode& node) {
  const std::optional<Dims> shape = picture_shape(builder, node);
  Integers border = crop_list(node, "border", 4);
  border.resize(4);
  const Integers sizes = crop_list(node, "scale", 2);
  const Integers starts{border[1], border[0]};
  const Integers margins{border[3], border[2]};
  const ValueId axes = builder.integers({2, 3});
  const bool is_fixed = shape && all_numbers({(*shape)[2], (*shape)[3]});
  if (!is_fixed && sizes.empty()) {
    // Unlike Slice, Pad reports a picture that turns out too small.
    const ValueId pads = builder.integers({-starts[0], -starts[1], -margins[0], -margins[1]});
    return {builder.add("Pad", {input(node, 0), pads, kAbsent, axes})};
  }
  Integers ends;
  for (size_t i = 0; i < 2; ++i) {
    const int64_t needed = starts[i] + (sizes.empty() ? margins[i] : sizes[i]);
    require(!is_fixed || (*shape)[2 + i].number() >= needed,
            "expected axis {} to have a size of at least {}, found the shape {}", 2 + i, needed,
            shape.value_or(Dims{}));
    ends.push_back(sizes.empty() ? (*shape)[2 + i].number() - margins[i] : needed);
  }
  const ValueId part = builder.add(
      "Slice", {input(node, 0), builder.integers(starts), builder.integers(ends), axes});
  return {is_fixed ? part
                   : reshape_to(builder, part,
                                {sizes_of_axes(builder, part, {0, 2}), builder.integers(sizes)})};
}

Outputs expand_dynamic_slice(Builder& builder, OnnxNode& node) {
  return {add_standard(builder, "Slice", node.inputs)};
}

/// The sizes of what ConstantFill, ConstantLike and GivenTensorFill make.
ValueId filled_shape(Builder& builder, const OnnxNode& node) {
  const auto listed = [&](std::string_view name) {
    return builder.integers(to_shape(Sizes::from(node.attributes.integers(name))));
  };
  const ValueId like = node.input(0);
  if (like == kAbsent || (node.op == "GivenTensorFill" && node.attributes.has("shape"))) {
    return listed("shape");
  }
  const ValueId sizes = node.attributes.flag("input_as_shape")
                            ? as_type(builder, like, DType::kInt64)
                            : builder.add("Shape", {like});
  return join_lists(builder, {sizes, listed("extra_shape")});
}

/// ConstantFill and ConstantLike.
Outputs expand_constant_fill(Builder& builder, OnnxNode& node) {
  const bool follows_input = node.op == "ConstantLike" && node.input(0) != kAbsent;
  const DType fallback = follows_input ? dtype_of_input(builder, node) : DType::kFloat32;
  const int64_t number = node.attributes.integer("dtype", static_cast<int64_t>(fallback));
  require(number > 0 && number <= static_cast<int64_t>(DType::kInt2) &&
              is_numeric(static_cast<DType>(number)),
          "expected 'dtype' to be a type of numbers, found {}", number);
  const Tensor value =
      make_tensor<float>({node.attributes.real("value", 0)}, {1}, static_cast<DType>(number));
  return {builder.add("ConstantOfShape", {filled_shape(builder, node)}, {{"value", value}})};
}

Outputs expand_given_tensor_fill(Builder& builder, OnnxNode& node) {
  const bool follows_input = node.input(0) != kAbsent && is_float(dtype_of_input(builder, node));
  const std::span<const float> values = node.attributes.reals("values");
  const Tensor list = make_tensor(std::vector(values.begin(), values.end()), {std::ssize(values)},
                                  follows_input ? dtype_of_input(builder, node) : DType::kFloat32);
  return {reshape_to(builder, builder.graph().add_constant(list), {filled_shape(builder, node)})};
}

/// A fully connected layer, on an input and weights that are flattened to matrices.
Outputs expand_fully_connected(Builder& builder, OnnxNode& node) {
  const int64_t axis = node.attributes.integer("axis", 1);
  const ValueId rows = builder.add("Flatten", {input(node, 0)}, {{"axis", axis}});
  const ValueId weights =
      builder.add("Flatten", {input(node, 1)}, {{"axis", node.attributes.integer("axis_w", 1)}});
  const ValueId product =
      add_standard(builder, "Gemm", {rows, weights, node.input(2)}, {{"transB", 1}});
  return {reshape_to(builder, product,
                     {sizes_of_axes(builder, input(node, 0), {0, axis}),
                      sizes_of_axes(builder, product, {1, 2})})};
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"Affine", expand_affine},
    {"ConstantFill", expand_constant_fill},
    {"ConstantLike", expand_constant_fill},
    {"Crop", expand_crop},
    {"DynamicSlice", expand_dynamic_slice},
    {"FC", expand_fully_connected},
    {"GivenTensorFill", expand_given_tensor_fill},
    {"ImageScaler", expand_image_scaler},
    {"ParametricSoftplus", expand_scaled_activation},
    {"Scale", expand_scale},
    {"ScaledTanh", expand_scaled_activation},
});

}  // namespace

std::span<const Expansion> retired_expansions() { return kExpansions; }

}  // namespace tiercel
