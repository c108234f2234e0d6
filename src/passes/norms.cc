// Norms that are written as formulas. The core of each is found as an RMS norm with a scale of one,
// which then takes in the centring before it, and the scale, the bias and the Casts round it.
#include "ops/norms.h"

#include "ops/activation.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

using namespace pattern;

/// A longer row gets one 1 for all its columns.
constexpr int64_t kMostOnes = int64_t{1} << 20;

bool is_float16_or_32(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kFloat32; }

/// A Cast to float32 from float16 changes no number.
ValueId before_widening(const Graph& graph, ValueId value) {
  const Node* cast = graph.producer(value, "Cast");
  const bool widens = cast != nullptr && graph.type(value).dtype == DType::kFloat32 &&
                      graph.type(cast->inputs[0]).dtype == DType::kFloat16;
  return widens ? cast->inputs[0] : value;
}

/// The first of the axes of a mean, if it takes all from there on and keeps them.
std::optional<int64_t> first_of_last_axes(const Graph& graph, const Node& mean) {
  const std::optional<Dims>& shape = graph.type(mean.inputs[0]).shape;
  Integers axes = to_vector<int64_t>(*graph.constant(mean.inputs[1]));
  if (!shape || axes.empty() || !mean.attributes.flag("keepdims", true)) {
    return std::nullopt;
  }
  for (int64_t& axis : axes) {
    axis = static_cast<int64_t>(normalize_axis(axis, shape->size()));
  }
  std::ranges::sort(axes);
  const int64_t first = std::ssize(*shape) - std::ssize(axes);
  const bool are_last = axes[0] == first && std::ranges::adjacent_find(axes) == axes.end();
  return are_last ? std::optional(first) : std::nullopt;
}

Dims row_of(const Dims& shape, int64_t axis) {
  return Dims::from(shape.slice(normalize_axis(axis, shape.size()), shape.size()));
}

ValueId add_ones(Graph& graph, const Dims& row, DType dtype) {
  Shape shape;
  if (all_numbers(row) && product(row).number() <= kMostOnes) {
    std::ranges::transform(row, std::back_inserter(shape), &Dim::number);
  }
  return graph.add_constant(make_tensor(std::vector<float>(element_count(shape), 1), shape, dtype));
}

/// `input` has the numbers of the match's "x".
Replacement add_rms_norm(const Match& match, Builder& builder, ValueId input) {
  Graph& graph = builder.graph();
  const ValueId x = before_widening(graph, match["x"]);
  const DType dtype = graph.type(input).dtype;
  const std::optional<double> epsilon = scalar_constant(graph, match["epsilon"]);
  const std::optional<int64_t> axis = first_of_last_axes(graph, match.node("mean"));
  if (x != before_widening(graph, match["squared"]) || !is_float16_or_32(dtype) || !epsilon ||
      !axis) {
    return std::nullopt;
  }
  return builder.add("RMSNormalization",
                     {input, add_ones(graph, row_of(*graph.type(x).shape, *axis), dtype)},
                     {{"axis", *axis}, {"epsilon", static_cast<float>(*epsilon)}});
}

Replacement make_rms_norm(const Match& match, Builder& builder) {
  return add_rms_norm(match, builder, match["x"]);
}

/// PyTorch takes float16 through float64 and back, where float32 holds every square just as well.
Replacement make_half_rms_norm(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node* cast = graph.producer(match["x"], "Cast");
  const bool fits = cast != nullptr && graph.type(match["x"]).dtype == DType::kFloat64 &&
                    graph.type(cast->inputs[0]).dtype == DType::kFloat16;
  return fits ? add_rms_norm(match, builder, cast->inputs[0]) : std::nullopt;
}

Replacement make_layer_norm(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& norm = match.root();
  const size_t axis =
      normalize_axis(norm.attributes.integer("axis", -1), graph.type(norm.inputs[0]).shape->size());
  if (first_of_last_axes(graph, match.node("mean")) != static_cast<int64_t>(axis) ||
      !is_float16_or_32(graph.type(match["x"]).dtype)) {
    return std::nullopt;
  }
  return builder.add("LayerNormalization", {match["x"], norm.inputs[kNormScale]}, norm.attributes);
}

/// Whether a constant of the shape `own` has one element for each column of a norm from `axis` on.
bool is_row_constant(const Dims& own, const Type& type, int64_t axis) {
  if (!type.shape || !is_float16_or_32(type.dtype) || own.size() > type.shape->size()) {
    return false;
  }
  const Dims row = row_of(*type.shape, axis);
  return own.size() >= row.size() && all_numbers(row) && product(own) == product(row) &&
         std::equal(row.begin(), row.end(), own.end() - row.size());
}

/// TensorFlow writes x * factor + (bias - mean * factor), with the scale in the factor.
Replacement make_layer_norm_from_moments(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const std::optional<double> epsilon = scalar_constant(graph, match["epsilon"]);
  const std::optional<int64_t> axis = first_of_last_axes(graph, match.node("mean"));
  const auto fits = [&](std::string_view label) {
    return is_row_constant(*graph.type(match[label]).shape, graph.type(match["x"]), *axis);
  };
  if (!epsilon || !axis || first_of_last_axes(graph, match.node("variance")) != axis ||
      !fits("scale") || !fits("bias")) {
    return std::nullopt;
  }
  return builder.add("LayerNormalization", {match["x"], match["scale"], match["bias"]},
                     {{"axis", *axis}, {"epsilon", static_cast<float>(*epsilon)}});
}

Pattern layer_norm_from_moments() {
  const Pattern x = any("x");
  const Pattern deviation = op("Sub", {x, any("mean")});
  const Pattern variance = op("ReduceMean", {deviation * deviation, constant("variance axes")});
  const Pattern root = op("Sqrt", {variance.as("variance") + constant("epsilon")});
  const Pattern factor = (op("Reciprocal", {root}) * constant("scale")).as("factor");
  const Pattern mean = op("ReduceMean", {x, constant("axes")}).as("mean");
  return x * factor + op("Sub", {constant("bias"), mean * any("factor")});
}

Replacement fuse_row_constant(const Match& match, Builder& builder) {
  Node norm = match.node("norm");
  const Tensor* scale = builder.graph().constant(norm.inputs[kNormScale]);
  const bool is_scale = match.root().op == "Mul";
  const auto is_one = [](float value) { return value == 1; };
  const bool has_room =
      is_scale ? scale != nullptr && std::ranges::all_of(to_vector<float>(*scale), is_one)
               : norm.op == "LayerNormalization";
  if (!has_room || norm.input(kNormBias) != kAbsent ||
      !is_row_constant(*builder.graph().type(match["c"]).shape, builder.graph().type(match["norm"]),
                       norm.attributes.integer("axis", -1))) {
    return std::nullopt;
  }
  norm.set_input(is_scale ? kNormScale : kNormBias, match["c"]);
  return builder.add_node(std::move(norm), 1).front();
}

/// A norm computes in float32 whatever it reads and writes.
Replacement drop_casts(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  Node norm = match.node("norm");
  norm.inputs[kNormInput] = before_widening(graph, norm.inputs[kNormInput]);
  if (graph.type(norm.inputs[kNormInput]).dtype != DType::kFloat16) {
    return std::nullopt;
  }
  // The result of an RMS norm has the type of its scale.
  if (norm.op == "RMSNormalization") {
    const Tensor* scale = graph.constant(norm.inputs[kNormScale]);
    if (scale == nullptr ||
        to_vector<double>(scale->to(DType::kFloat16)) != to_vector<double>(*scale)) {
      return std::nullopt;
    }
    norm.inputs[kNormScale] = graph.add_constant(scale->to(DType::kFloat16));
  }
  return builder.add_node(std::move(norm), 1).front();
}

}  // namespace

void recognize_norms(Graph& graph) {
  const Pattern x = any("x");
  const Pattern squared = any("squared");
  const auto mean = [](const Pattern& input) {
    return op("ReduceMean", {input, constant("axes")}).as("mean");
  };
  std::vector<Rule> rules;
  for (const Pattern& square : {op("Pow", {squared, scalar(2)}), squared * squared}) {
    const Pattern root = op("Sqrt", {mean(square) + constant("epsilon")});
    for (const Pattern& formula :
         {x / root, x * op("Reciprocal", {root}), x * (scalar(1) / root)}) {
      rules.push_back({formula, make_rms_norm, Sharing::kAllowed});
      rules.push_back({op("Cast", {formula}), make_half_rms_norm, Sharing::kAllowed});
    }
  }
  const Pattern norm = one_of({"LayerNormalization", "RMSNormalization"}).as("norm");
  rules.push_back(
      {op("RMSNormalization", {op("Sub", {x, mean(x)})}), make_layer_norm, Sharing::kAllowed});
  rules.push_back({layer_norm_from_moments(), make_layer_norm_from_moments, Sharing::kAllowed});
  rules.push_back({norm * constant("c"), fuse_row_constant});
  rules.push_back({norm + constant("c"), fuse_row_constant});
  rules.push_back({op("Cast", {norm}), drop_casts});
  apply_rules(graph, rules);
}

}  // namespace tiercel
