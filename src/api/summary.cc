// Model::summarize.
#include "api/as_engine.h"
#include "api/model_state.h"
#include "api/signature.h"
#include "onnx/support.h"
#include "ops/quantized/block_matmul.h"
#include "passes/passes.h"

namespace tiercel {
namespace {

void count_weight(const TensorProto& tensor, ModelSummary& summary) {
  const int64_t count = element_count(tensor.shape);
  summary.weight_count = checked_add(summary.weight_count, count);
  summary.weight_bytes = checked_add(summary.weight_bytes,
                                     ceil_div(checked_multiply(count, bit_width(tensor.dtype)), 8));
}

void count_contents(const GraphProto& graph, ModelSummary& summary) {
  for (const TensorProto& initializer : graph.initializers) {
    count_weight(initializer, summary);
  }
  for (const NodeProto& node : graph.nodes) {
    ++summary.operators[qualified_name(node)];
    for (const AttributeProto& attribute : node.attributes) {
      if (node.op == "Constant" && attribute.tensor) {
        count_weight(*attribute.tensor, summary);
      }
    }
  }
}

std::vector<ValueInfo> with_shapes(const Model& model, const std::map<std::string, Shape>& shapes) {
  std::vector<ValueInfo> inputs = model.inputs();
  for (const auto& [name, shape] : shapes) {
    fix_shape(inputs[find_name(inputs, name, "input")], shape);
  }
  for (ValueInfo& input : inputs) {
    if (input.type.shape && !input.type.shape->empty() && input.type.shape->front().size < 0) {
      input.type.shape->front().size = 1;
    }
  }
  return inputs;
}

std::optional<double> count_flops(const Graph& graph) {
  const auto fixed_shape = [&](ValueId id) {
    const std::optional<Dims>& shape = graph.type(id).shape;
    return shape && all_numbers(*shape) ? std::optional(to_sizes(*shape)) : std::nullopt;
  };
  double total = 0;
  for (const NodeId id : graph.schedule()) {
    const Node& node = graph.node(id);
    for (const auto& subgraph : node.subgraphs) {
      if (count_flops(*subgraph) != 0.0) {
        return std::nullopt;
      }
    }
    const bool is_product = node.op == "MatMul" || node.op == kBlockMatMulOp;
    if (!is_product && node.op != "Conv" && node.op != "ConvTranspose") {
      continue;
    }
    const std::optional<Sizes> input = fixed_shape(node.inputs[0]);
    const std::optional<Sizes> weights = fixed_shape(node.inputs[1]);
    const std::optional<Sizes> output = fixed_shape(node.outputs[0]);
    if (!input || !weights || !output) {
      return std::nullopt;
    }
    const int64_t depth =
        is_product ? input->back() : element_count(weights->slice(1, weights->size()));
    const int64_t sums = element_count(node.op == "ConvTranspose" ? *input : *output);
    total += 2 * static_cast<double>(depth) * static_cast<double>(sums);
  }
  return total;
}

}  // namespace

ModelSummary Model::summarize(const std::map<std::string, Shape>& shapes,
                              const std::vector<CustomOperator>& custom_operators) const {
  const std::vector<ValueInfo> inputs = with_shapes(*this, shapes);
  ModelSummary summary;
  summary.unsupported = find_unsupported(state_->proto, custom_operators);
  try {
    const auto count = [&](const GraphProto& graph) { count_contents(graph, summary); };
    for_each_graph(state_->proto.graph, count);
    for (const auto& [name, function] : state_->proto.functions) {
      for_each_graph(function.body, count);
    }
    if (summary.unsupported.empty()) {
      summary.flops = as_engine(nullptr, [&] {
        Graph graph = state_->import(inputs, custom_operators);
        fold_constants(graph);
        return count_flops(graph);
      });
    }
  } catch (const Error& error) {
    summary.unsupported.emplace_back(error.what());
  }
  return summary;
}

}  // namespace tiercel
