#include <cmath>

#include "ops/activation.h"
#include "ops/matmul.h"
#include "ops/quantized/block_matmul.h"
#include "ops/shape_context.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

using namespace pattern;
using Reals = std::vector<double>;

/// One number is repeated for at most so many channels: an empty tensor may declare any number.
constexpr int64_t kMostRepeats = int64_t{1} << 20;

/// Fused parameters are float32, so float64 is left alone.
bool is_fusable(const Type& type) {
  return type.shape && is_float(type.dtype) && type.dtype != DType::kFloat64;
}

bool all_fit_float(const Reals& values) {
  return std::all_of(values.begin(), values.end(), [](double value) {
    return std::fabs(value) <= std::numeric_limits<float>::max();
  });
}

ValueId add_floats(Builder& builder, const Reals& values, const Shape& shape) {
  return builder.graph().add_constant(make_tensor(values, shape, DType::kFloat32));
}

/// The elements of a constant that, broadcast against `shape`, varies only along `axis`: one for
/// each position on that axis.
std::optional<Reals> values_along(const Tensor& constant, const Dims& shape, size_t axis) {
  const Shape& own = constant.shape();
  if (own.size() > shape.size() || !shape[axis].is_number()) {
    return std::nullopt;
  }
  const int64_t count = shape[axis].number();
  const size_t missing = shape.size() - own.size();
  const bool is_line = axis >= missing && own[axis - missing] == count &&
                       static_cast<int64_t>(constant.size()) == count;
  if (!is_line && (constant.size() != 1 || count > kMostRepeats)) {
    return std::nullopt;
  }
  Reals values = to_vector<double>(constant);
  values.resize(count, is_line ? 0 : values[0]);
  return values;
}

// Activations written as formulas.

Replacement make_swish(const Match& match, Builder& builder) {
  return builder.add("Swish", {match["x"]});
}

Replacement make_hard_swish(const Match& match, Builder& builder) {
  return is_float(builder.graph().type(match["x"]).dtype)
             ? Replacement(builder.add("HardSwish", {match["x"]}))
             : std::nullopt;
}

/// The gate's slope is a float32, which is 1/6 only to that precision.
Replacement gate_to_hard_swish(const Match& match, Builder& builder) {
  const Activation gate =
      read_activation(ActivationKind::kHardSigmoid, match.node("gate").attributes);
  const bool fits =
      gate.alpha == 1.0F / 6 && gate.beta == 0.5F && is_fusable(builder.graph().type(match["x"]));
  return fits ? make_hard_swish(match, builder) : std::nullopt;
}

// Per-channel arithmetic after a convolution.

/// y = x * scale + shift.
struct Affine {
  Reals scale;
  Reals shift;
};

Replacement add_affine_to_conv(const Match& match, Builder& builder, Affine affine) {
  const Graph& graph = builder.graph();
  Node conv = match.node("conv");
  const ValueId bias = conv.input(kConvBias);
  if (!is_fusable(graph.type(match["conv"])) || conv.attributes.has(kFusedActivation) ||
      conv.input(kConvAddend) != kAbsent || (bias != kAbsent && graph.constant(bias) == nullptr)) {
    return std::nullopt;
  }
  const size_t channels = affine.scale.size();
  // Weights of a free size leave it open until the run whether the lengths agree.
  if ((*graph.type(match["conv"]).shape)[1] != std::ssize(affine.scale)) {
    return std::nullopt;
  }
  const auto existing = [&](ValueId id, double neutral) {
    return id == kAbsent ? Reals(channels, neutral) : to_vector<double>(*graph.constant(id));
  };
  const Reals old_scale = existing(conv.input(kConvScale), 1);
  const Reals old_bias = existing(bias, 0);
  for (size_t channel = 0; channel < channels; ++channel) {
    affine.shift[channel] += old_bias[channel] * affine.scale[channel];
    affine.scale[channel] *= old_scale[channel];
  }
  if (!all_fit_float(affine.scale) || !all_fit_float(affine.shift)) {
    return std::nullopt;
  }
  conv.set_input(kConvBias, add_floats(builder, affine.shift, {std::ssize(affine.shift)}));
  if (affine.scale != Reals(channels, 1)) {
    conv.set_input(kConvScale, add_floats(builder, affine.scale, {std::ssize(affine.scale)}));
  } else if (conv.input(kConvScale) != kAbsent) {
    conv.inputs[kConvScale] = kAbsent;
  }
  return builder.add_node(std::move(conv), 1).front();
}

Replacement fuse_channel_constant(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const std::optional<Reals> values =
      values_along(*graph.constant(match["c"]), *graph.type(match["conv"]).shape, 1);
  if (!values) {
    return std::nullopt;
  }
  return add_affine_to_conv(match, builder,
                            match.root().op == "Mul" ? Affine{*values, Reals(values->size(), 0)}
                                                     : Affine{Reals(values->size(), 1), *values});
}

/// Empty if the lengths differ, which a free number of channels leaves for the run to report.
std::optional<Affine> batch_norm_affine(const Match& match) {
  const auto values = [&](std::string_view label) {
    return to_vector<double>(*match.graph->constant(match[label]));
  };
  Affine affine{values("scale"), values("bias")};
  const Reals mean = values("mean");
  const Reals variance = values("variance");
  if (affine.scale.size() != mean.size() || affine.shift.size() != mean.size() ||
      variance.size() != mean.size()) {
    return std::nullopt;
  }
  const double epsilon = match.root().attributes.real("epsilon", 1e-5F);
  for (size_t channel = 0; channel < mean.size(); ++channel) {
    affine.scale[channel] /= std::sqrt(variance[channel] + epsilon);
    affine.shift[channel] -= mean[channel] * affine.scale[channel];
  }
  return affine;
}

Replacement fuse_batch_norm(const Match& match, Builder& builder) {
  const std::optional<Affine> affine = batch_norm_affine(match);
  return affine ? add_affine_to_conv(match, builder, *affine) : std::nullopt;
}

/// Mul and Add work in any layout.
Replacement batch_norm_as_arithmetic(const Match& match, Builder& builder) {
  const Type& type = builder.graph().type(match["x"]);
  const std::optional<Affine> affine = batch_norm_affine(match);
  // A large shift would cancel against the product, and take the result's low digits with it.
  const auto cancels = [](double shift) { return !(std::fabs(shift) < 64); };
  if (!affine || type.dtype != DType::kFloat32 || std::ranges::any_of(affine->shift, cancels) ||
      !all_fit_float(affine->scale)) {
    return std::nullopt;
  }
  Shape shape(type.shape->size() - 1, 1);
  shape[0] = std::ssize(affine->scale);
  const ValueId scaled =
      builder.add("Mul", {match["x"], add_floats(builder, affine->scale, shape)});
  return builder.add("Add", {scaled, add_floats(builder, affine->shift, shape)});
}

// Other work that a convolution or a matrix product does on the side.

Replacement fuse_residual(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  Node conv = match.node("conv");
  if (!is_fusable(graph.type(match["conv"])) || conv.attributes.has(kFusedActivation) ||
      conv.input(kConvAddend) != kAbsent ||
      !graph.type(match["x"]).is_same_tensor_type(graph.type(match["conv"]))) {
    return std::nullopt;
  }
  conv.set_input(kConvAddend, match["x"]);
  return builder.add_node(std::move(conv), 1).front();
}

Replacement fuse_matmul_bias(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  Node product = match.node("product");
  const Type& type = graph.type(match["product"]);
  if (!is_fusable(type) || product.attributes.has(kFusedActivation) ||
      product.input(kMatMulBias) != kAbsent || graph.type(product.inputs[1]).shape->size() < 2) {
    return std::nullopt;
  }
  const std::optional<Reals> bias =
      values_along(*graph.constant(match["c"]), *type.shape, type.shape->size() - 1);
  if (!bias) {
    return std::nullopt;
  }
  product.set_input(kMatMulBias, add_floats(builder, *bias, {std::ssize(*bias)}));
  return builder.add_node(std::move(product), 1).front();
}

Replacement fuse_activation(const Match& match, Builder& builder) {
  const std::optional<Activation> activation = as_activation(builder.graph(), match.root());
  Node host = match.node("host");
  if (!activation || !is_fusable(builder.graph().type(match["host"])) ||
      host.attributes.has(kFusedActivation)) {
    return std::nullopt;
  }
  host.attributes.set(kFusedActivation, *activation);
  return builder.add_node(std::move(host), 1).front();
}

/// Zeros round the spatial axes are what a convolution's own padding is.
Replacement fuse_zero_pad(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& pad = match.node("pad");
  Node conv = match.root();
  const bool pads_with_zero =
      pad.attributes.text("mode", "constant") == "constant" &&
      (pad.input(2) == kAbsent || scalar_constant(graph, pad.input(2)) == 0.0);
  if (!pads_with_zero || pad.input(3) != kAbsent || !graph.type(match["pad"]).shape ||
      conv.attributes.text("auto_pad", "NOTSET").starts_with("SAME")) {
    return std::nullopt;
  }
  const Integers given = to_vector<int64_t>(*graph.constant(match["pads"]));
  const size_t rank = given.size() / 2;
  const bool has_own = conv.attributes.text("auto_pad", "NOTSET") != "VALID";
  const std::span<const int64_t> own = conv.attributes.integers(has_own ? "pads" : "");
  Integers pads;
  for (size_t i = 0; i < given.size(); ++i) {
    const bool is_spatial = i % rank >= 2;
    if (given[i] < 0 || given[i] > (is_spatial ? 1024 : 0)) {
      return std::nullopt;
    }
    if (is_spatial) {
      pads.push_back(given[i] + (own.empty() ? 0 : own[pads.size()]));
    }
  }
  conv.inputs[kConvImage] = match["x"];
  conv.attributes.erase("auto_pad");
  conv.attributes.set("pads", pads);
  Origin origin{conv.origin.text, pad.origin.nodes};
  origin.merge(conv.origin);
  return Builder(builder.graph(), origin).add_node(conv, 1).front();
}

/// PyTorch writes a global average pool as a mean over the spatial axes.
Replacement mean_as_global_pool(const Match& match, Builder& builder) {
  const Type& type = builder.graph().type(match["x"]);
  const Integers axes = to_vector<int64_t>(*builder.graph().constant(match["axes"]));
  if (!is_fusable(type) || !type.has_rank(4) || axes.size() != 2) {
    return std::nullopt;
  }
  const size_t first = normalize_axis(axes[0], 4);
  const size_t second = normalize_axis(axes[1], 4);
  if (std::min(first, second) != 2 || std::max(first, second) != 3) {
    return std::nullopt;
  }
  const ValueId pooled = builder.add("GlobalAveragePool", {match["x"]});
  return match.root().attributes.flag("keepdims", true)
             ? pooled
             : builder.add("Squeeze", {pooled, match["axes"]});
}

}  // namespace

void fuse(Graph& graph) {
  const Pattern x = any("x");
  const Pattern c = constant("c");
  const Pattern conv = one_of({"Conv", "ConvTranspose"}).as("conv");
  const Pattern relu6 = op("Clip", {x + scalar(3), scalar(0), scalar(6)});
  const auto batch_norm = [](const Pattern& input) {
    return op("BatchNormalization",
              {input, constant("scale"), constant("bias"), constant("mean"), constant("variance")});
  };
  const std::array rules{
      Rule{x * op("Sigmoid", {x}), make_swish},
      Rule{x * op("HardSigmoid", {x}).as("gate"), gate_to_hard_swish},
      Rule{x * relu6 / scalar(6), make_hard_swish},
      Rule{x * (relu6 / scalar(6)), make_hard_swish},
      Rule{op("Conv", {op("Pad", {x, constant("pads")}).as("pad")}), fuse_zero_pad},
      Rule{batch_norm(conv), fuse_batch_norm},
      Rule{batch_norm(x), batch_norm_as_arithmetic},
      Rule{conv * c, fuse_channel_constant},
      Rule{conv + c, fuse_channel_constant},
      Rule{conv + x, fuse_residual},
      Rule{one_of({"MatMul", kBlockMatMulOp}).as("product") + c, fuse_matmul_bias},
      Rule{one_of({}, {one_of({"Conv", "ConvInteger", "ConvTranspose", "MatMul", "MatMulInteger",
                               kBlockMatMulOp})
                           .as("host")}),
           fuse_activation},
      Rule{op("ReduceMean", {x, constant("axes")}), mean_as_global_pool},
  };
  apply_rules(graph, rules);
}

}  // namespace tiercel
