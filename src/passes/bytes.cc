// A QuantizeLinear goes back through the nodes before it, until it meets the bytes that they began
// with. Each result is the one that the floats would have given.
#include <cmath>
#include <numeric>

#include "ops/activation.h"
#include "ops/op_def.h"
#include "ops/quantized/byte_operators.h"
#include "ops/quantized/integer_inputs.h"
#include "ops/quantized/quantize.h"
#include "passes/integers.h"
#include "passes/passes.h"
#include "passes/views.h"

namespace tiercel {
namespace {

using pattern::Replacement;

/// How many nodes that move elements it goes back through.
constexpr int kMaxMoves = 6;
/// How many nodes one table may stand for.
constexpr int kMaxTabulated = 24;

Tensor all_bytes(DType dtype) {
  std::vector<uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  return make_tensor(bytes, {256}, dtype);
}

/// Copies elementwise nodes that depend on one tensor of bytes to a graph of their own, and folds
/// that with every byte in its place.
class Tabulation {
 public:
  explicit Tabulation(const Graph& graph) : graph_(graph) {}

  std::optional<Tensor> table_of(const Node& node) {
    const std::optional<ValueId> result = copy_node(node);
    if (!result || source_ == kAbsent) {
      return std::nullopt;
    }
    copy_.add_output(*result);
    fold_constants(copy_);
    const Tensor* table = copy_.constant(copy_.outputs()[0]);
    return table != nullptr ? std::optional(*table) : std::nullopt;
  }

  ValueId source() const { return source_; }
  const Origin& origin() const { return origin_; }

 private:
  std::optional<ValueId> copy_node(Node node) {
    if (++nodes_ > kMaxTabulated || !node.definition->has(kElementwise)) {
      return std::nullopt;
    }
    for (ValueId& input : node.inputs) {
      const std::optional<ValueId> copied = input == kAbsent ? kAbsent : copy_value(input);
      if (!copied) {
        return std::nullopt;
      }
      input = *copied;
    }
    origin_.merge(node.origin);
    return Builder(copy_, node.origin).add_node(node, 1).front();
  }

  std::optional<ValueId> copy_value(ValueId id) {
    const GraphValue& value = graph_.value(id);
    if (const Tensor* constant = graph_.constant(id)) {
      return constant->size() == 1 ? std::optional(copy_.add_constant(*constant)) : std::nullopt;
    }
    if (graph_.producer(id, kByteMapOp) != nullptr ||
        (value.type.dtype == DType::kFloat32 && value.producer != kAbsent)) {
      return copy_node(graph_.node(value.producer));
    }
    if (!holds_bytes(value.type) || (source_ != kAbsent && source_ != id)) {
      return std::nullopt;
    }
    source_ = id;
    return copy_.add_constant(all_bytes(value.type.dtype));
  }

  const Graph& graph_;
  /// As a subgraph, it leaves unfolded a node that cannot take all bytes at once.
  Graph copy_{true};
  ValueId source_ = kAbsent;
  Origin origin_;
  int nodes_ = 0;
};

/// Gives what one QuantizeLinear would make of other values than its own input.
class Requantizer {
 public:
  Requantizer(Graph& graph, const Node& quantize) : graph_(graph), quantize_(quantize) {}

  /// Nothing if that takes a pass over floats.
  Replacement bytes_of(ValueId value, int moves = 0) {
    if (!graph_.type(value).shape) {
      return std::nullopt;
    }
    if (const Replacement mapped = by_table(value)) {
      return mapped;
    }
    const Node* node = sole_producer(value);
    if (node == nullptr) {
      return std::nullopt;
    }
    if (moves_elements(*node) || node->op == "Concat") {
      return moves < kMaxMoves ? after_moving(*node, moves + 1) : std::nullopt;
    }
    const std::optional<Activation> clamp = as_activation(graph_, *node);
    if (!clamp || clamp->kind != ActivationKind::kClamp || !(clamp->alpha <= clamp->beta)) {
      return from_arithmetic(*node, {});
    }
    origin_.merge(node->origin);
    node = sole_producer(node->inputs[0]);
    return node != nullptr ? from_arithmetic(*node, *clamp) : std::nullopt;
  }

 private:
  /// Null if something else needs the floats too.
  const Node* sole_producer(ValueId id) const {
    const GraphValue& value = graph_.value(id);
    const bool is_sole = value.producer != kAbsent && sole_reader(graph_, id) != nullptr;
    return is_sole && graph_.node(value.producer).outputs.size() == 1 ? &graph_.node(value.producer)
                                                                      : nullptr;
  }

  /// A maximum is among them because quantising keeps the order.
  static bool moves_elements(const Node& node) {
    constexpr auto kMoves =
        std::to_array<std::string_view>({"DepthToSpace", "Expand", "Gather", "MaxPool", "Slice",
                                         "SpaceToDepth", "Tile", "Transpose"});
    return node.definition->has(kView) || std::ranges::count(kMoves, node.op) > 0;
  }

  Node quantizer_of(ValueId value) const {
    Node quantize = quantize_;
    quantize.inputs[0] = value;
    return quantize;
  }

  /// Messages keep naming the node that does the work.
  ValueId add(const Node& node) {
    Origin origin = node.origin;
    origin.merge(std::exchange(origin_, quantize_.origin));
    return Builder(graph_, origin).add_node(node, 1).front();
  }

  ValueId zero_point_of(const Node& converter, DType dtype) const {
    return converter.input(2) != kAbsent ? converter.input(2)
                                         : Builder(graph_, quantize_.origin).scalar(0, dtype);
  }

  Replacement by_table(ValueId value) {
    Tabulation tabulation(graph_);
    const std::optional<Tensor> table = tabulation.table_of(quantizer_of(value));
    if (!table || graph_.type(tabulation.source()).shape != graph_.type(value).shape) {
      return std::nullopt;
    }
    const DType dtype = graph_.type(tabulation.source()).dtype;
    if (table->dtype() == dtype && to_vector<int>(*table) == to_vector<int>(all_bytes(dtype))) {
      return tabulation.source();
    }
    Origin origin = quantize_.origin;
    origin.merge(tabulation.origin());
    return Builder(graph_, origin)
        .add(kByteMapOp, {tabulation.source()}, {{std::string(kByteTable), *table}});
  }

  Replacement after_moving(Node node, int moves) {
    std::vector<Replacement> parts(node.op == "Concat" ? node.inputs.size() : 1);
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i] = bytes_of(node.inputs[i], moves);
    }
    if (std::ranges::none_of(parts, [](Replacement part) { return part.has_value(); })) {
      return std::nullopt;
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      node.inputs[i] = parts[i] ? *parts[i] : add(quantizer_of(node.inputs[i]));
    }
    return add(node);
  }

  Replacement from_arithmetic(Node node, const Activation& clamp) {
    size_t scale_input = kIntegerInputs.output_scale;
    const bool is_product = node.op == "ConvInteger" || node.op == "MatMulInteger";
    if (node.op == "Add" && make_byte_sum(node)) {
      scale_input = kByteSumOutput;
    } else if (!is_product || node.input(kIntegerInputs.input_scale) == kAbsent) {
      return std::nullopt;
    }
    node.set_input(scale_input, quantize_.inputs[1]);
    node.set_input(scale_input + 1,
                   zero_point_of(quantize_, graph_.type(quantize_.outputs[0]).dtype));
    if (!clamp.is_identity()) {
      node.attributes.set(kFusedActivation, clamp);
    }
    return add(node);
  }

  /// Turns an Add into one with the bytes of its inputs, if it has two of the same shape.
  bool make_byte_sum(Node& sum) const {
    std::vector<ValueId> inputs;
    for (const ValueId term : sum.inputs) {
      const Node* dequantize = dequantizer_of(graph_, term);
      if (dequantize == nullptr ||
          !graph_.type(term).is_same_tensor_type(graph_.type(sum.outputs[0]))) {
        return false;
      }
      const ValueId bytes = dequantize->inputs[0];
      inputs.insert(inputs.end(), {bytes, dequantize->inputs[1],
                                   zero_point_of(*dequantize, graph_.type(bytes).dtype)});
    }
    sum.op = kByteSumOp;
    sum.inputs = std::move(inputs);
    return true;
  }

  Graph& graph_;
  const Node& quantize_;
  /// The model's nodes that the next new one stands for, apart from its own.
  Origin origin_ = quantize_.origin;
};

}  // namespace

Replacement stay_in_bytes(const pattern::Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  const Node& quantize = match.root();
  const double scale = scalar_constant(graph, quantize.inputs[1]).value_or(0);
  if (!converts_bytes(graph, quantize) || !std::isfinite(scale) || scale <= 0) {
    return std::nullopt;
  }
  return Requantizer(graph, quantize).bytes_of(quantize.inputs[0]);
}

}  // namespace tiercel
