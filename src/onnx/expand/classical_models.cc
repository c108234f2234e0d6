// Linear models become a MatMul, which has the fast kernels. Trees learn their input's type.
#include "onnx/expansion.h"
#include "ops/ml/scores.h"

namespace tiercel {
namespace {

/// features * coefficients^T + intercepts, in float32 and of the shape [rows, functions].
ValueId add_linear_scores(Builder& builder, const OnnxNode& node, int64_t functions) {
  require(node.inputs.size() == 1, "expected 1 input, found {}", node.inputs.size());
  const std::span<const float> coefficients = node.attributes.reals("coefficients");
  const std::span<const float> intercepts = node.attributes.reals("intercepts");
  require(functions > 0 && !coefficients.empty() && coefficients.size() % functions == 0,
          "expected {} rows of coefficients, found {} numbers", functions, coefficients.size());
  require(intercepts.empty() || std::ssize(intercepts) == functions,
          "expected {} intercepts, found {}", functions, intercepts.size());
  const int64_t features = std::ssize(coefficients) / functions;

  Graph& graph = builder.graph();
  const Type type = graph.type(input(node, 0));
  require(type.is_tensor() && is_numeric(type.dtype), "expected a tensor of numbers, found {}",
          type);
  if (const std::optional<Dims>& shape = type.shape) {
    require((shape->size() == 1 || shape->size() == 2) && may_equal(shape->back(), features),
            "expected rows of {} features, found the shape {}", features, *shape);
  }
  const DType dtype = type.dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  std::vector<float> transposed(coefficients.size());
  for (int64_t i = 0; i < std::ssize(coefficients); ++i) {
    transposed[i % features * functions + i / features] = coefficients[i];
  }
  const ValueId weights = graph.add_constant(make_tensor(transposed, {features, functions}, dtype));
  const ValueId rows = builder.add("Flatten", {node.inputs[0]}, {{"axis", int64_t{-1}}});
  ValueId scores = builder.add("MatMul", {builder.cast(rows, dtype), weights});
  if (!intercepts.empty()) {
    const Tensor bias = Tensor::borrow(intercepts, {functions}).to(dtype);
    scores = builder.add("Add", {scores, graph.add_constant(bias)});
  }
  return builder.cast(scores, DType::kFloat32);
}

Outputs expand_linear_regressor(Builder& builder, OnnxNode& node) {
  const ValueId scores = add_linear_scores(builder, node, node.attributes.integer("targets", 1));
  if (post_transform(node.attributes) == PostTransform::kNone) {
    return {scores};
  }
  node.attributes.erase("coefficients");
  return {builder.add("tiercel.PostTransform", {scores}, node.attributes)};
}

/// Two classes may share one function, which shows in the intercepts or in the input's width.
int64_t function_count(const Builder& builder, const OnnxNode& node) {
  if (const int64_t intercepts = std::ssize(node.attributes.reals("intercepts")); intercepts > 0) {
    return intercepts;
  }
  const std::optional<Dims>& shape = builder.graph().type(input(node, 0)).shape;
  if (shape && !shape->empty() &&
      shape->back() == std::ssize(node.attributes.reals("coefficients"))) {
    return 1;
  }
  return Classifier(node.attributes, "classlabels_ints").classes();
}

Outputs expand_linear_classifier(Builder& builder, OnnxNode& node) {
  node.inputs = {add_linear_scores(builder, node, function_count(builder, node))};
  node.op = "tiercel.Classify";
  node.attributes.erase("coefficients");
  return add_as_is(builder, node);
}

Outputs note_feature_type(Builder& builder, OnnxNode& node) {
  const bool is_double = dtype_of_input(builder, node) == DType::kFloat64;
  node.attributes.set(kComparesDoubles, static_cast<int64_t>(is_double));
  return add_as_is(builder, node);
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"ai.onnx.ml.LinearClassifier", expand_linear_classifier},
    {"ai.onnx.ml.LinearRegressor", expand_linear_regressor},
    {"ai.onnx.ml.TreeEnsemble", note_feature_type},
    {"ai.onnx.ml.TreeEnsembleClassifier", note_feature_type},
    {"ai.onnx.ml.TreeEnsembleRegressor", note_feature_type},
});

}  // namespace

std::span<const Expansion> classical_model_expansions() { return kExpansions; }

}  // namespace tiercel
