// A matrix that is not copied stays as narrow as the model has it, and is packed only once if it is
// both a table of embeddings and a layer's weights.
#include "passes/stored_weights.h"

#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/shape_context.h"
#include "passes/pattern.h"

namespace tiercel {
namespace {

using namespace pattern;

/// How many Transposes and Casts are looked through.
constexpr int kMaxSteps = 3;

struct Stored {
  ValueId constant;
  bool is_transposed;
  bool is_narrow;
};

/// The large constant matrix of floats that a value is, but for Transposes and Casts to float32.
std::optional<Stored> find_stored(const Graph& graph, ValueId value) {
  bool is_transposed = false;
  for (int step = 0; step < kMaxSteps && graph.type(value).has_rank(2); ++step) {
    if (const Node* transpose = graph.producer(value, "Transpose")) {
      is_transposed = is_transposed != (permutation(transpose->attributes, 2)[0] == 1);
      value = transpose->inputs[0];
    } else if (const Node* cast = graph.producer(value, "Cast");
               cast != nullptr && graph.type(value).dtype == DType::kFloat32) {
      value = cast->inputs[0];
    }
  }
  const Tensor* matrix = graph.constant(value);
  if (matrix == nullptr || matrix->shape().size() != 2 || matrix->size() < kLeastLargeWeights ||
      !is_float(matrix->dtype()) || matrix->dtype() == DType::kFloat64) {
    return std::nullopt;
  }
  return Stored{value, is_transposed, matrix->dtype() != DType::kFloat32};
}

Replacement multiply_by_stored(const Match& match, Builder& builder) {
  Node product = match.root();
  const std::optional<Stored> stored = find_stored(builder.graph(), product.inputs[1]);
  if (!stored || (stored->constant == product.inputs[1] &&
                  stored->is_narrow == product.attributes.flag(kNarrowWeights))) {
    return std::nullopt;
  }
  product.inputs[1] = stored->constant;
  if (stored->is_transposed) {
    product.attributes.set(kTransposeB, int64_t{!product.attributes.flag(kTransposeB)});
  }
  if (stored->is_narrow) {
    product.attributes.set(kNarrowWeights, 1);
  }
  return builder.add_node(std::move(product), 1).front();
}

Replacement gather_from_stored(const Match& match, Builder& builder) {
  const Graph& graph = builder.graph();
  const Node& gather = match.root();
  const std::optional<Stored> stored = find_stored(graph, gather.inputs[0]);
  if (!stored || stored->constant == gather.inputs[0]) {
    return std::nullopt;
  }
  const bool picks_rows = normalize_axis(gather.attributes.integer("axis", 0), 2) == 0;
  const int64_t axis = picks_rows == stored->is_transposed ? 1 : 0;
  ValueId result = builder.add("Gather", {stored->constant, gather.inputs[1]}, {{"axis", axis}});
  if (stored->is_transposed) {
    // The matrix's other axis goes from one end to the other.
    Integers order = to_shape(all_axes(graph.type(result).shape->size()));
    std::rotate(order.begin(), picks_rows ? order.begin() + 1 : order.end() - 1, order.end());
    result = builder.add("Transpose", {result}, {{"perm", order}});
  }
  const DType dtype = graph.type(gather.outputs[0]).dtype;
  return graph.type(result).dtype == dtype ? result : builder.cast(result, dtype);
}

}  // namespace

void read_weights_as_stored(Graph& graph) {
  apply_rules(graph, std::array{Rule{op("MatMul"), multiply_by_stored},
                                Rule{op("Gather"), gather_from_stored}});
}

}  // namespace tiercel
