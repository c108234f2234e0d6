// The products of linear models and SVMs become a MatMul, which has the fast kernels. Trees learn
// their input's type.
#include "onnx/expansion.h"
#include "ops/ml/scores.h"

namespace tiercel {
namespace {

/// The product of each row of features with each of the `count` vectors in the attribute `name`,
/// which is erased.
ValueId add_products(Builder& builder, OnnxNode& node, std::string_view name, int64_t count) {
  require(node.inputs.size() == 1, "expected 1 input, found {}", node.inputs.size());
  const std::span<const float> vectors = node.attributes.reals(name);
  require(count > 0 && !vectors.empty() && vectors.size() % count == 0,
          "expected '{}' to hold {} vectors of one length, found {} numbers", name, count,
          vectors.size());
  const int64_t features = std::ssize(vectors) / count;

  const Type type = builder.graph().type(input(node, 0));
  require(type.is_tensor() && is_numeric(type.dtype), "expected a tensor of numbers, found {}",
          type);
  if (const std::optional<Dims>& shape = type.shape) {
    require((shape->size() == 1 || shape->size() == 2) && may_equal(shape->back(), features),
            "expected rows of {} features, found the shape {}", features, *shape);
  }
  std::vector<float> transposed(vectors.size());
  for (int64_t i = 0; i < std::ssize(vectors); ++i) {
    transposed[i % features * count + i / features] = vectors[i];
  }
  node.attributes.erase(name);
  const DType dtype = type.dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const ValueId weights =
      builder.graph().add_constant(make_tensor(transposed, {features, count}, dtype));
  const ValueId rows = builder.add("Flatten", {node.inputs[0]}, {{"axis", int64_t{-1}}});
  return builder.add("MatMul", {builder.cast(rows, dtype), weights});
}

/// In float32, and of the shape [rows, functions].
ValueId add_linear_scores(Builder& builder, OnnxNode& node, int64_t functions) {
  ValueId scores = add_products(builder, node, "coefficients", functions);
  if (const std::span<const float> intercepts = node.attributes.reals("intercepts");
      !intercepts.empty()) {
    require(std::ssize(intercepts) == functions, "expected {} intercepts, found {}", functions,
            intercepts.size());
    Graph& graph = builder.graph();
    const Tensor bias = Tensor::borrow(intercepts, {functions}).to(graph.type(scores).dtype);
    scores = builder.add("Add", {scores, graph.add_constant(bias)});
  }
  return builder.cast(scores, DType::kFloat32);
}

Outputs expand_linear_regressor(Builder& builder, OnnxNode& node) {
  const ValueId scores = add_linear_scores(builder, node, node.attributes.integer("targets", 1));
  if (post_transform(node.attributes) == PostTransform::kNone) {
    return {scores};
  }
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
  return add_as_is(builder, node);
}

/// The other kernels stay whole: a linear one collapses to a few vectors, and a radial one needs
/// distances, which lose their digits when worked out from products.
Outputs expand_svm(Builder& builder, OnnxNode& node) {
  int64_t vectors = node.attributes.integer("n_supports", 0);
  for (const int64_t count : node.attributes.integers("vectors_per_class")) {
    vectors = checked_add(vectors, count);
  }
  const std::string_view kernel = node.attributes.text("kernel_type", "");
  if (vectors > 0 && (kernel == "POLY" || kernel == "SIGMOID")) {
    node.inputs = {add_products(builder, node, "support_vectors", vectors)};
    node.attributes.set(kTakesProducts, int64_t{1});
  }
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
    {"ai.onnx.ml.SVMClassifier", expand_svm},
    {"ai.onnx.ml.SVMRegressor", expand_svm},
    {"ai.onnx.ml.TreeEnsemble", note_feature_type},
    {"ai.onnx.ml.TreeEnsembleClassifier", note_feature_type},
    {"ai.onnx.ml.TreeEnsembleRegressor", note_feature_type},
});

}  // namespace

std::span<const Expansion> classical_model_expansions() { return kExpansions; }

}  // namespace tiercel
