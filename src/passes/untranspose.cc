#include "passes/untranspose.h"

#include <algorithm>

#include "ops/window.h"
#include "passes/pattern.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

using namespace pattern;

/// As for a window's attributes.
constexpr int64_t kLargestPad = int64_t{1} << 24;

Tensor mirrored(const Tensor& weights, int64_t groups, int64_t taps) {
  Shape shape = weights.shape();
  const int64_t inputs = shape[0] / groups;
  const int64_t outputs = shape[1];
  const std::vector<float> given = to_vector<float>(weights);
  std::vector<float> result(given.size());
  for (int64_t pair = 0; pair < shape[0] * outputs; ++pair) {
    const int64_t input = pair / outputs;
    const int64_t output = input / inputs * outputs + pair % outputs;
    std::reverse_copy(given.begin() + pair * taps, given.begin() + (pair + 1) * taps,
                      result.begin() + (output * inputs + input % inputs) * taps);
  }
  shape[0] = groups * outputs;
  shape[1] = inputs;
  return make_tensor(result, shape, weights.dtype());
}

/// Nothing if the node cuts off more than its windows add.
std::optional<Integers> forward_pads(const Attributes& attributes,
                                     std::span<const int64_t> kernel) {
  const std::span<const int64_t> given = attributes.integers("pads");
  const std::span<const int64_t> dilations = attributes.integers("dilations");
  Integers pads;
  for (size_t i = 0; i < 2 * kernel.size(); ++i) {
    const size_t axis = i % kernel.size();
    pads.push_back((kernel[axis] - 1) * (dilations.empty() ? 1 : dilations[axis]) -
                   (given.empty() ? 0 : given[i]));
    if (pads.back() < 0 || pads.back() > kLargestPad) {
      return std::nullopt;
    }
  }
  return pads;
}

Replacement as_forward_conv(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  Node conv = match.root();
  const Tensor& weights = *graph.constant(match["weights"]);
  const auto all_are = [&](std::string_view name, int64_t value) {
    return std::ranges::all_of(conv.attributes.integers(name),
                               [&](int64_t item) { return item == value; });
  };
  if (weights.dtype() == DType::kFloat64 || weights.size() == 0 || !all_are("strides", 1) ||
      !all_are("output_padding", 0) || !conv.attributes.integers("output_shape").empty() ||
      conv.attributes.text("auto_pad", "NOTSET") != "NOTSET") {
    return std::nullopt;
  }
  const std::span<const int64_t> kernel = std::span(weights.shape()).subspan(2);
  const int64_t groups = conv.attributes.integer("group", 1);
  const std::optional<Integers> pads = forward_pads(conv.attributes, kernel);
  if (!pads || (groups == 1 && element_count(kernel) > 1)) {
    return std::nullopt;
  }
  conv.op = "Conv";
  conv.attributes.set("pads", *pads);
  conv.attributes.erase("output_padding");
  conv.inputs[kConvWeights] = graph.add_constant(mirrored(weights, groups, element_count(kernel)));
  return builder.add_node(std::move(conv), 1).front();
}

}  // namespace

void untranspose_convs(Graph& graph) {
  const std::array rules{
      Rule{op("ConvTranspose", {any("x"), constant("weights")}), as_forward_conv}};
  apply_rules(graph, rules);
}

}  // namespace tiercel
