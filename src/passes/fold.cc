#include "ops/builder.h"
#include "ops/generator.h"
#include "ops/op_def.h"
#include "ops/quantized/quantize.h"
#include "passes/fold_budget.h"
#include "passes/passes.h"
#include "tensor/tensor_access.h"

namespace tiercel {
namespace {

/// Quantised constants of up to this many elements, such as biases, are always expanded.
constexpr int64_t kSmallQuantized = int64_t{1} << 14;
/// The largest quantised weights that are expanded for a MatMul.
constexpr int64_t kLargestQuantizedMatrix = int64_t{1} << 22;
/// How many rearrangements may lie between quantised weights and the node that wants them packed.
constexpr int kMaxWeightSteps = 4;

/// Whether the value, perhaps rearranged or cast, is the second input of one of `ops`.
bool becomes_weights(const Graph& graph, ValueId value, std::initializer_list<std::string_view> ops,
                     int steps = kMaxWeightSteps) {
  const std::vector<NodeId>& users = graph.value(value).users;
  return std::any_of(users.begin(), users.end(), [&](NodeId id) {
    const Node& user = graph.node(id);
    if (user.definition->has(kView) || user.op == "Transpose" || user.op == "Cast") {
      return steps > 0 && becomes_weights(graph, user.outputs[0], ops, steps - 1);
    }
    return user.input(1) == value && std::find(ops.begin(), ops.end(), user.op) != ops.end();
  });
}

/// Weights are quantised to save memory, so they stay that way unless a fast kernel needs them as a
/// constant. A convolution always does. A MatMul only gains, which is worth a modest matrix of
/// whole bytes, unless those are in blocks, for which it has kernels.
bool is_worth_dequantizing(const Graph& graph, const Node& node, ByteWeights weights) {
  const Tensor& quantized = *graph.constant(node.inputs[0]);
  if (weights == ByteWeights::kKeep && bit_width(quantized.dtype()) == 8 &&
      becomes_weights(graph, node.outputs[0], {"Conv", "MatMul"})) {
    return false;
  }
  const auto size = static_cast<int64_t>(quantized.size());
  return size <= kSmallQuantized ||
         becomes_weights(graph, node.outputs[0], {"Conv", "ConvTranspose"}) ||
         (size <= kLargestQuantizedMatrix && !is_packed(quantized.dtype()) &&
          node.attributes.integer("block_size", 0) == 0 &&
          becomes_weights(graph, node.outputs[0], {"MatMul"}));
}

bool has_constant_inputs(const Graph& graph, const Node& node) {
  return std::all_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId id) { return id == kAbsent || graph.constant(id) != nullptr; });
}

Tensor reshaped(const Tensor& tensor, const Dims& shape) {
  return TensorAccess::view_unaligned(tensor.dtype(),
                                      {static_cast<const char*>(tensor.data()), tensor.byte_size()},
                                      to_shape(to_sizes(shape)), std::make_shared<Tensor>(tensor));
}

std::vector<Tensor> evaluate(const Graph& graph, const Node& node) {
  if (node.definition->has(kView)) {
    return {reshaped(*graph.constant(node.inputs[0]), *graph.type(node.outputs[0]).shape)};
  }
  std::deque<Operand> operands;
  std::vector<Tensor> aligned;
  std::vector<const Operand*> inputs;
  for (const ValueId input : node.inputs) {
    const Tensor* tensor = graph.constant(input);
    if (tensor != nullptr) {
      tensor = &aligned.emplace_back(tensor->to(tensor->dtype()));
    }
    inputs.push_back(tensor != nullptr ? &operands.emplace_back(Operand::of(*tensor)) : nullptr);
  }
  std::deque<Buffer> buffers;
  std::vector<Operand*> outputs;
  for (const ValueId output : node.outputs) {
    const Type& type = graph.type(output);
    Operand& operand = operands.emplace_back(Operand{type.dtype, to_sizes(*type.shape)});
    operand.data = buffers.emplace_back().reserve(operand.byte_size());
    outputs.push_back(&operand);
  }
  Workspace workspace;
  std::any state;
  StringPool strings;
  if (std::any_of(outputs.begin(), outputs.end(), [](Operand* out) { return out->size() > 0; })) {
    KernelContext context{node.attributes, inputs, outputs, ThreadPool::serial(),
                          workspace,       state,  strings};
    node.definition->run(context);
  }
  std::vector<Tensor> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Operand& output = *outputs[i];
    if (output.dtype == DType::kString) {
      results.push_back(output.to_value().tensor());
    } else {
      results.push_back(
          TensorAccess::adopt(output.dtype, std::move(buffers[i]), to_shape(output.shape)));
    }
  }
  return results;
}

/// Replaces a node whose output's elements follow from the sizes of the graph's inputs.
bool fold_sizes(Graph& graph, const Node& node) {
  const Type& type = graph.type(node.outputs[0]);
  if (!type.contents || any_late(*type.contents) || node.op == kSizesOp) {
    return false;
  }
  const Shape shape = to_shape(to_sizes(*type.shape));
  if (all_numbers(*type.contents)) {
    const Integers values = to_shape(to_sizes(*type.contents));
    graph.replace(node.outputs[0], graph.add_constant(make_tensor(values, shape, type.dtype)));
  } else {
    const Attributes attributes{
        {"dtype", static_cast<int64_t>(type.dtype)},
        {"shape", shape},
        {"contents", std::vector<Dim>(type.contents->begin(), type.contents->end())}};
    graph.replace(node.outputs[0], Builder(graph, node.origin).add(kSizesOp, {}, attributes));
  }
  return true;
}

void fold_node(Graph& graph, const Node& node, ByteWeights weights, FoldBudget& budget) {
  const bool computable = node.definition->run != nullptr || node.definition->has(kView);
  if (!computable || node.definition->has(kImpure) || node.op == kSizesOp ||
      !has_constant_inputs(graph, node)) {
    return;
  }
  if (is_dequantize(node.op) && !is_worth_dequantizing(graph, node, weights)) {
    return;
  }
  if (!budget.pay_for(node)) {
    return;
  }
  const std::vector<Tensor> results = evaluate(graph, node);
  for (size_t i = 0; i < results.size(); ++i) {
    graph.replace(node.outputs[i], graph.add_constant(results[i]));
  }
}

}  // namespace

ValueId folded(Graph& graph, ValueId value) {
  const Node& node = graph.node(graph.value(value).producer);
  const bool folds = has_constant_inputs(graph, node) && FoldBudget(graph).pay_for(node);
  return folds ? graph.add_constant(evaluate(graph, node).front()) : value;
}

void fold_constants(Graph& graph, ByteWeights weights) {
  FoldBudget budget(graph);
  for (const NodeId id : graph.schedule()) {
    const Node& node = graph.node(id);
    try {
      infer_node(graph, id);  // Its inputs may have become constants, which tell more.
      if (!fold_sizes(graph, node)) {
        fold_node(graph, node, weights, budget);
      }
    } catch (const Error& error) {
      // In a subgraph the node stays, and fails only if it is ever run.
      if (!graph.is_subgraph()) {
        rethrow_in(node.origin.text, error);
      }
    }
  }
}

}  // namespace tiercel
