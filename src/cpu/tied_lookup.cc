// A language model's table of embeddings is often its last layer's weights too. Its rows are then
// read from the panels of that product, so that it is in memory only once.
#include "cpu/block_weights.h"
#include "cpu/float_weights.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/shape_context.h"

namespace tiercel {
namespace {

constexpr size_t kIndices = 1;

/// Where to look for the product. Each of a table's many lookups would otherwise pass all the rest.
std::span<const NodeId> first_users(const Graph& graph, ValueId value) {
  constexpr size_t kMostUsers = 1024;
  const std::span<const NodeId> users = graph.value(value).users;
  return users.first(std::min(users.size(), kMostUsers));
}

class FloatLookup final : public Kernel {
 public:
  FloatLookup(const FloatWeights& weights, size_t axis) : weights_(weights), axis_(axis) {}

  std::string_view name() const override { return "tied_lookup"; }
  KernelTraits traits() const override { return {.packed_inputs = 1}; }

  void run(KernelContext& context) const override {
    const int64_t count = context.input(kIndices).size();
    const auto* indices = context.read<int64_t>(kIndices);
    const int64_t depth = weights_.depth();
    context.pool.run_ranges(count, depth, [&](Range range, int) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        weights_.read_column(normalize_index(indices[i], weights_.columns()),
                             context.output().at(axis_ == 0 ? i * depth : i),
                             axis_ == 0 ? 1 : count);
      }
    });
  }

 private:
  FloatWeights weights_;
  size_t axis_;
};

std::unique_ptr<Kernel> make_float_lookup(const KernelRequest& request) {
  const Graph& graph = request.graph;
  const ValueId table = request.node.inputs[0];
  const size_t axis = normalize_axis(request.node.attributes.integer("axis", 0), 2);
  for (const NodeId id : first_users(graph, table)) {
    const Node& product = graph.node(id);
    if (product.op == "MatMul" && product.inputs[1] == table &&
        product.place == request.node.place &&
        product.attributes.flag(kTransposeB) == (axis == 0)) {
      const std::optional<FloatWeights> weights = FloatWeights::of(request, product);
      return weights ? std::make_unique<FloatLookup>(*weights, axis) : nullptr;
    }
  }
  return nullptr;
}

class BlockLookup final : public Kernel {
 public:
  explicit BlockLookup(const BlockWeights& weights) : weights_(weights) {}

  std::string_view name() const override { return "tied_lookup"; }
  KernelTraits traits() const override { return {.packed_inputs = ~(1U << kIndices)}; }

  void run(KernelContext& context) const override {
    const auto* indices = context.read<int64_t>(kIndices);
    const int64_t length = context.output().shape.back();
    const int64_t rows = weights_.matrix().columns;
    context.pool.run_ranges(context.input(kIndices).size(), length, [&](Range range, int) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        float* target = context.output().as<float>() + i * length;
        if (indices[i] < -rows || indices[i] >= rows) {
          std::fill_n(target, length, 0.0F);
        } else {
          weights_.read_column(normalize_index(indices[i], rows), length, target);
        }
      }
    });
  }

 private:
  BlockWeights weights_;
};

/// Whether both are left out, or are constants of one type over the same bytes.
bool is_same_memory(const Graph& graph, ValueId first, ValueId second) {
  const Tensor* a = graph.constant(first);
  const Tensor* b = graph.constant(second);
  if (a == nullptr || b == nullptr) {
    return first == kAbsent && second == kAbsent;
  }
  return a->data() == b->data() && a->dtype() == b->dtype() && a->size() == b->size();
}

/// The table has one axis fewer than the weights, so the two are different values of the graph.
bool is_tied(const Graph& graph, const Node& lookup, const Node& product) {
  if (product.op != kBlockMatMulOp || product.place != lookup.place ||
      product.input(kBlockIndices) != kAbsent) {
    return false;
  }
  const BlockMatrix matrix = BlockMatrix::of(product.attributes);
  return is_same_memory(graph, lookup.inputs[0], product.inputs[1]) &&
         is_same_memory(graph, lookup.inputs[2], product.inputs[kBlockScales]) &&
         is_same_memory(graph, lookup.input(3), product.input(kBlockZeroPoints)) &&
         graph.constant(lookup.inputs[0])->shape()[0] == matrix.columns &&
         lookup.attributes.integer("bits", 4) == matrix.bits &&
         lookup.attributes.integer("block_size", 128) == matrix.block;
}

std::unique_ptr<Kernel> make_block_lookup(const KernelRequest& request) {
  const Graph& graph = request.graph;
  for (const NodeId id : first_users(graph, request.node.inputs[2])) {
    const Node& product = graph.node(id);
    if (is_tied(graph, request.node, product)) {
      BlockWeights weights(request.kernels, graph, product);
      return weights.store(request, product) ? std::make_unique<BlockLookup>(weights) : nullptr;
    }
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<Kernel> make_tied_lookup(const KernelRequest& request) {
  const Node& node = request.node;
  const Tensor* table = request.graph.constant(node.input(0));
  if (table == nullptr || table->shape().size() != 2 || table->size() < kLeastLargeWeights) {
    return nullptr;
  }
  if (node.op == "Gather") {
    return make_float_lookup(request);
  }
  return node.op == kBlockGatherOp ? make_block_lookup(request) : nullptr;
}

}  // namespace tiercel
