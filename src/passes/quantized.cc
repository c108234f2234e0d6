// Rewrites round quantised tensors, above all the weights that folding has left quantised.
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantized/quantize.h"
#include "ops/shape_context.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace tiercel {
namespace {

using namespace pattern;

bool has_constant_inputs(const Graph& graph, const Node& node) {
  return std::all_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId id) { return graph.constant(id) != nullptr; });
}

/// Makes a matrix with a scale for each row one whose blocks are its rows.
void make_rows_blocks(Builder& builder, Node& dequantize, int64_t row_length) {
  for (size_t i = 1; i < dequantize.inputs.size(); ++i) {
    dequantize.inputs[i] = builder.add("Unsqueeze", {dequantize.inputs[i], builder.integers({1})});
  }
  dequantize.attributes.set("block_size", row_length);
}

/// An embedding table would otherwise be dequantised whole in every run.
Replacement gather_before_dequantizing(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& gather = match.root();
  Node dequantize = match.node("weights");
  const Type& table = graph.type(dequantize.inputs[0]);
  if (!has_constant_inputs(graph, dequantize) || !table.has_rank(2) || is_packed(table.dtype) ||
      (*table.shape)[1] == 0 || normalize_axis(gather.attributes.integer("axis", 0), 2) != 0) {
    return std::nullopt;
  }
  bool parameters_follow = false;
  if (graph.constant(dequantize.inputs[1])->size() != 1) {
    const bool along_rows = normalize_axis(dequantize.attributes.integer("axis", 1), 2) == 0;
    const bool is_blocked = dequantize.attributes.integer("block_size", 0) > 0;
    if (along_rows && is_blocked) {
      return std::nullopt;
    }
    if (along_rows) {
      make_rows_blocks(builder, dequantize, (*table.shape)[1].number());
    }
    dequantize.attributes.set("axis", -1);
    parameters_follow = along_rows || is_blocked;
  }
  for (size_t i = 0; i < (parameters_follow ? dequantize.inputs.size() : 1); ++i) {
    dequantize.inputs[i] = builder.add("Gather", {dequantize.inputs[i], gather.inputs[1]});
  }
  return builder.add_node(std::move(dequantize), 1).front();
}

/// The product dequantises a tile at a time, so the matrix is never in memory as floats.
template <bool kTransposed>
Replacement dequantize_within_matmul(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& dequantize = match.node("weights");
  const Type& type = graph.type(match["weights"]);
  if (!has_constant_inputs(graph, dequantize) || !type.has_rank(2) || product(*type.shape) == 0 ||
      type.dtype == DType::kFloat64 ||
      (kTransposed && permutation(match.node("transpose").attributes, 2) != Sizes{1, 0})) {
    return std::nullopt;
  }
  std::vector<ValueId> inputs{match["x"]};
  inputs.insert(inputs.end(), dequantize.inputs.begin(), dequantize.inputs.end());
  Attributes attributes = dequantize.attributes;
  attributes.set(kTransposeB, int64_t{match.root().attributes.flag(kTransposeB) != kTransposed});
  return builder.add(kDequantizedMatMulOp, inputs, attributes);
}

}  // namespace

void rewrite_quantized(Graph& graph) {
  const Pattern x = any("x");
  const Pattern weights = one_of({"DequantizeLinear", kDequantizeTensorOp}).as("weights");
  const Pattern transposed = op("Transpose", {weights}).as("transpose");
  // A table is often shared with the last layer, as its transpose.
  const std::array rules{
      Rule{op("Gather", {weights}), gather_before_dequantizing, Sharing::kAllowed},
      Rule{op("MatMul", {x, weights}), dequantize_within_matmul<false>, Sharing::kAllowed},
      Rule{op("MatMul", {x, transposed}), dequantize_within_matmul<true>, Sharing::kAllowed},
  };
  apply_rules(graph, rules);
}

}  // namespace tiercel
