// The forms of batch and layer norm that import tells apart.
#include "onnx/expansion.h"
#include "ops/batch_norm.h"

namespace tiercel {
namespace {

Outputs expand_batch_norm(Builder& builder, OnnxNode& node) {
  // Before opset 14, a node trains if it has the outputs of training.
  const bool trains = node.opset >= 14 ? node.attributes.flag("training_mode")
                                       : node.output_count > 1 && !node.attributes.flag("is_test");
  const size_t most = node.opset < 14 ? 5 : (trains ? 3 : 1);
  require(node.output_count <= most, "expected at most {} outputs in this mode, found {}", most,
          node.output_count);
  const bool is_foldable =
      !trains && node.output_count == 1 && rank_of(builder, input(node, 0)).value_or(0) >= 2 &&
      (node.attributes.flag("spatial", true) || rank_of(builder, input(node, 1)) == 1);
  if (is_foldable) {
    node.attributes.erase("training_mode");
  } else {
    node.op = kGeneralBatchNormOp;
    node.attributes.set("training_mode", static_cast<int64_t>(trains));
  }
  return add_as_is(builder, node);
}

Outputs expand_layer_norm(Builder& builder, OnnxNode& node) {
  const int64_t stash_type = node.attributes.integer("stash_type", 1);
  Outputs outputs = add_as_is(builder, node);
  for (size_t index = 1; index < outputs.size(); ++index) {
    if (stash_type != static_cast<int64_t>(DType::kFloat32)) {
      outputs[index] = builder.add("Cast", {outputs[index]}, {{"to", stash_type}});
    }
  }
  return outputs;
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"BatchNormalization", expand_batch_norm},
    {"LayerNormalization", expand_layer_norm},
});

}  // namespace

std::span<const Expansion> normalization_expansions() { return kExpansions; }

}  // namespace tiercel
