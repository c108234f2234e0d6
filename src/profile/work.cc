#include "profile/work.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "ops/attention.h"
#include "ops/cache.h"
#include "ops/chain.h"
#include "ops/control_flow.h"
#include "ops/generator.h"
#include "ops/movement.h"
#include "ops/quantized/block_matmul.h"
#include "ops/quantized/integer_inputs.h"
#include "ops/quantized/quantize.h"
#include "ops/recurrent.h"
#include "ops/window.h"

namespace tiercel {
namespace {

bool is_any(std::string_view op, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), op) != names.end();
}

double product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies<double>());
}

double elements(const Operand* operand) {
  return operand != nullptr && operand->is_tensor() ? product(operand->shape) : 0;
}

double bytes(const Operand* operand) {
  return elements(operand) > 0 ? static_cast<double>(operand->byte_size()) : 0;
}

template <class Pointer>
double total_bytes(std::span<Pointer> operands) {
  return std::transform_reduce(operands.begin(), operands.end(), 0.0, std::plus(), bytes);
}

double filter_size(const Operand* weights) {
  return product(weights->shape.slice(1, weights->shape.size()));
}

/// They may be only some of the columns of their input.
double attention_queries(const Step& step, const Operand& input) {
  const auto columns = step.attributes.integers(kAttentionColumns[kAttentionQueries]);
  return columns.empty() ? elements(&input)
                         : product(Sizes{input.shape[0], input.shape[1], columns[1]});
}

double attention_keys(std::span<const Operand* const> inputs) {
  const auto positions = [](const Operand* keys) {
    return keys != nullptr ? static_cast<double>(keys->shape[keys->shape.size() - 2]) : 0;
  };
  return positions(inputs[kAttentionKeys]) +
         positions(inputs.size() > kAttentionPastKeys ? inputs[kAttentionPastKeys] : nullptr);
}

/// Nothing for an operator that is not made of products.
std::optional<double> multiply_adds(const Step& step, const StepOperands& operands) {
  const std::string_view op = step.definition->name;
  const std::span<const Operand* const> inputs = operands.inputs;
  const double results = elements(operands.outputs[0]);
  if (is_any(op, {"Conv", "ConvInteger", "DeformConv", "CausalConvWithState"})) {
    return results * filter_size(inputs[kConvWeights]);
  }
  if (op == "QLinearConv") {
    return results * filter_size(inputs[kQLinearInputs.weights]);
  }
  if (op == "ConvTranspose") {
    return elements(inputs[kConvImage]) * filter_size(inputs[kConvWeights]);
  }
  if (is_any(op, {"MatMul", "GroupedMatMul", "MatMulInteger", "QLinearMatMul", kBlockMatMulOp,
                  kDequantizedMatMulOp})) {
    return results * static_cast<double>(inputs[0]->shape.back());
  }
  if (op == "Attention") {
    return (attention_queries(step, *inputs[kAttentionQueries]) + results) * attention_keys(inputs);
  }
  if (op == "LinearAttention") {
    const int64_t depth = inputs[0]->shape.back() / step.attributes.get<int64_t>("q_num_heads");
    return (elements(inputs[kAttentionValues]) + results) * static_cast<double>(depth);
  }
  if (is_any(op, {"RNN", "GRU", "LSTM"})) {
    return product(inputs[kRecurrentSequence]->shape.slice(0, 2)) *
           (elements(inputs[kRecurrentInputWeights]) + elements(inputs[kRecurrentStateWeights]));
  }
  return std::nullopt;
}

bool reads_only_sizes(std::string_view op) {
  return is_any(op, {"Shape", "Size", "EyeLike", "SequenceLength", "OptionalHasElement", kSizesOp,
                     kLengthOp});
}

/// Of the first input.
bool reads_only_what_it_gives(std::string_view op) {
  return is_any(op, {"Slice", "Gather", "GatherElements", "GatherND", "Compress", kBlockGatherOp});
}

bool only_moves(std::string_view op) {
  return reads_only_sizes(op) || reads_only_what_it_gives(op) || op.starts_with("Sequence") ||
         op == kAppendOp || op.starts_with("Optional") ||
         is_any(op,
                {"BitCast",         "Cast",         "CenterCropPad", "Concat", "ConcatFromSequence",
                 "ConstantOfShape", "DepthToSpace", "Expand",        "Pad",    "ReverseSequence",
                 "ScatterElements", "ScatterND",    "SpaceToDepth",  "Split",  "SplitToSequence",
                 "TensorScatter",   "Tile",         "Transpose",     "Trilu",  kCopyOp,
                 kTransferOp});
}

double count_flops(const Step& step, const StepOperands& operands) {
  const std::string_view op = step.definition->name;
  if (const std::optional<double> count = multiply_adds(step, operands)) {
    return 2 * *count;
  }
  if (only_moves(op)) {
    return 0;
  }
  const double results = elements(operands.outputs[0]);
  if (op == kChainOp) {
    const auto computes = [](const Link& link) { return !only_moves(link.definition->name); };
    const auto& links = step.attributes.prepared<Links>();
    return results * static_cast<double>(std::ranges::count_if(links, computes));
  }
  if (is_any(op, {"AveragePool", "LpPool", "MaxPool"})) {
    return results * product(step.attributes.integers("kernel_shape"));
  }
  return std::max(results, operands.inputs.empty() ? 0 : elements(operands.inputs[0]));
}

/// Parts that their producers wrote in place cost a Concat nothing.
double concat_bytes(const StepOperands& operands) {
  const Operand& whole = *operands.outputs[0];
  const auto start = reinterpret_cast<uintptr_t>(whole.data);
  double total = 0;
  for (const Operand* part : operands.inputs) {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(part->data) - start;
    total += offset < static_cast<uintptr_t>(whole.byte_size()) ? 0 : 2 * bytes(part);
  }
  return total;
}

/// Attention reads a present that it has written, and copies the past there unless that is in
/// place.
double attention_bytes(const StepOperands& operands) {
  double total = total_bytes(operands.inputs) + total_bytes(operands.outputs);
  for (const CachedInput& cached : {kCachedKeys, kCachedValues}) {
    const Operand* past =
        cached.past < operands.inputs.size() ? operands.inputs[cached.past] : nullptr;
    if (past != nullptr && cached.present < operands.outputs.size()) {
      const Operand* present = operands.outputs[cached.present];
      total += past->data == present->data ? -bytes(past) : bytes(present);
    }
  }
  return total;
}

double count_bytes(std::string_view op, const StepOperands& operands) {
  const double written = total_bytes(operands.outputs);
  if (reads_only_sizes(op)) {
    return written;
  }
  if (reads_only_what_it_gives(op)) {
    return 2 * written + total_bytes(operands.inputs.subspan(1));
  }
  if (op == "Attention") {
    return attention_bytes(operands);
  }
  return op == "Concat" || op == kAppendOp ? concat_bytes(operands)
                                           : written + total_bytes(operands.inputs);
}

}  // namespace

Work count_work(const Step& step, const StepOperands& operands) {
  const std::string_view op = step.definition->name;
  // The work of an If or a Loop is that of the steps within it.
  if (!step.kernel || is_any(op, {"If", "Loop"}) || total_bytes(operands.outputs) == 0) {
    return {};
  }
  return {count_flops(step, operands), count_bytes(op, operands)};
}

}  // namespace tiercel
