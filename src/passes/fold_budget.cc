#include "passes/fold_budget.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/op_def.h"
#include "passes/views.h"

namespace tiercel {
namespace {

/// Large weights may be widened, go through several Casts and Transposes, and have a product of low
/// rank added.
constexpr double kWorkPerConstantElement = 128;
constexpr double kBytesPerConstantElement = 4;
/// So little work is always done, since shapes may depend on it.
constexpr double kSlightWork = 4096;

/// For a value that is absent, or whose sizes are numbers.
double elements_of(const Graph& graph, ValueId id) {
  return id == kAbsent ? 0 : static_cast<double>(element_count(to_sizes(*graph.type(id).shape)));
}

/// Operators that may go through all of their inputs for each element. Models seldom give them
/// constants alone, so that bound is close enough.
bool may_be_quadratic(std::string_view op) {
  constexpr auto kOps = std::to_array<std::string_view>(
      {"Attention", "CausalConvWithState", "DeformConv", "GRU", "LinearAttention", "LRN", "LSTM",
       "MaxRoiPool", "RNN", "RoiAlign", "com.microsoft.CDist", "com.microsoft.Solve"});
  return std::ranges::count(kOps, op) > 0 || op.starts_with("ai.onnx.ml.");
}

/// How many terms go into each element.
double depth_of(const Graph& graph, const Node& node) {
  if (may_be_quadratic(node.op)) {
    double elements = 1;
    for (const ValueId input : node.inputs) {
      elements += elements_of(graph, input);
    }
    return elements;
  }
  if (node.op == "Det") {
    return std::pow(static_cast<double>(graph.constant(node.inputs[0])->shape().back()), 3);
  }
  if (node.op.find("MatMul") != std::string_view::npos) {
    const Shape& left = graph.constant(node.inputs[0])->shape();
    return left.empty() ? 1 : static_cast<double>(left.back());
  }
  if (node.op.starts_with("Conv")) {
    const Shape& weights = graph.constant(node.inputs[1])->shape();
    return elements_of(graph, node.inputs[1]) / std::max(static_cast<double>(weights[0]), 1.0);
  }
  double taps = 1;
  if (node.op.ends_with("Pool") && !node.op.starts_with("Global")) {
    for (const int64_t size : node.attributes.integers("kernel_shape")) {
      taps = std::clamp(taps * static_cast<double>(size), 1.0, 0x1p62);
    }
  }
  return taps;
}

double work_of(const Graph& graph, const Node& node) {
  double work = 0;
  for (const auto* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      work += elements_of(graph, id);
    }
  }
  const ValueId summed = node.op == "ConvTranspose" ? node.inputs[0] : node.outputs[0];
  return work + elements_of(graph, summed) * std::max(depth_of(graph, node) - 1, 0.0);
}

/// The longest that a string made of one from each input can be.
double longest_text(const Graph& graph, const Node& node) {
  double length = 0;
  for (const ValueId input : node.inputs) {
    const Tensor* tensor = graph.constant(input);
    if (tensor != nullptr && tensor->dtype() == DType::kString && tensor->size() > 0) {
      const std::span<const std::string> texts = tensor->span<std::string>();
      const auto is_shorter = [](const auto& a, const auto& b) { return a.size() < b.size(); };
      length += static_cast<double>(std::ranges::max_element(texts, is_shorter)->size());
    }
  }
  return length;
}

double result_bytes(const Graph& graph, const Node& node) {
  double bytes = 0;
  for (const ValueId output : node.outputs) {
    const Type& type = graph.type(output);
    bytes += static_cast<double>(byte_count(type.dtype, to_sizes(*type.shape)));
    if (type.dtype == DType::kString) {
      bytes += elements_of(graph, output) * longest_text(graph, node);
    }
  }
  return bytes;
}

}  // namespace

FoldBudget::FoldBudget(Graph& graph)
    : graph_(graph), first_result_(static_cast<ValueId>(graph.value_count())) {
  FoldingAllowance& allowance = graph.folding_allowance();
  if (std::exchange(allowance.covers_constants, true)) {
    return;
  }
  for (ValueId id = 0; id < first_result_; ++id) {
    if (const Tensor* constant = graph.constant(id)) {
      allowance.bytes += kBytesPerConstantElement * static_cast<double>(constant->size());
      allowance.work += kWorkPerConstantElement * static_cast<double>(constant->size());
    }
  }
}

bool FoldBudget::pay_for(const Node& node) {
  const auto is_sized = [&](ValueId output) {
    const std::optional<Dims>& shape = graph_.type(output).shape;
    return shape && all_numbers(*shape);
  };
  if (!std::ranges::all_of(node.outputs, is_sized)) {
    return false;
  }
  if (node.definition->has(kView)) {
    return true;
  }
  FoldingAllowance& allowance = graph_.folding_allowance();
  const double work = work_of(graph_, node);
  if (work > std::max(allowance.work, kSlightWork)) {
    return false;
  }
  const double growth = std::max(result_bytes(graph_, node) - freed_bytes(node), 0.0);
  if (growth > allowance.bytes) {
    return false;
  }
  allowance.work -= work;
  allowance.bytes -= growth;
  return true;
}

// Weights with several readers may be rearranged once without charge, however large they are.
double FoldBudget::freed_bytes(const Node& node) {
  double bytes = 0;
  for (const ValueId input : node.inputs) {
    if (input != kAbsent && (sole_reader(graph_, input) != nullptr ||
                             (input < first_result_ && replaced_.insert(input).second))) {
      bytes += static_cast<double>(graph_.constant(input)->byte_size());
    }
  }
  return bytes;
}

}  // namespace tiercel
