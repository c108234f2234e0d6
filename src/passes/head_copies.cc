// The way from a layer's products to its Attention, where heads are rotated or join a cache.
#include "ops/attention.h"
#include "ops/cache.h"
#include "ops/rotary_embedding.h"
#include "passes/attention.h"
#include "passes/products.h"
#include "passes/trail.h"
#include "passes/views.h"

namespace tiercel {
namespace {

constexpr std::array kFactors{kAttentionQueries, kAttentionKeys, kAttentionValues};
constexpr int kMaxSteps = 16;

/// The new part of a cache, or else the value itself.
ValueId before_cache(const Graph& graph, ValueId value) {
  const Node* append = graph.producer(value, kAppendOp);
  const Node* concat = append != nullptr ? append : graph.producer(value, "Concat");
  return concat != nullptr ? concat->inputs.back() : value;
}

/// Goes back through what is done to the heads of a projection.
ValueId before_head_work(const Graph& graph, ValueId heads) {
  constexpr auto kHeadOps = std::to_array<std::string_view>(
      {"LayerNormalization", "RMSNormalization", "RotaryEmbedding", "Transpose", kSplitHeadsOp});
  Trail trail(graph, before_cache(graph, heads));
  for (int step = 0; step < kMaxSteps; ++step) {
    if (std::ranges::any_of(kHeadOps, [&](std::string_view op) { return trail.producer(op); })) {
      trail.step(0);
    } else if (!trail.pass_view() && !trail.pass_scale()) {
      break;
    }
  }
  return trail.value();
}

/// Heads that are copied out of the columns of `matrix`, which is [batch, positions, columns].
struct HeadCopy {
  ValueId result;
  /// Null if they are only transposed.
  const Node* rotation;
  ValueId matrix;
  int64_t first;
  int64_t heads;
  int64_t depth;
  Origin origin;
};

std::optional<HeadCopy> find_copy(const Graph& graph, ValueId factor) {
  const ValueId result = before_cache(graph, factor);
  const Node* rotation = graph.producer(result, kSplitHeadsOp);
  Trail trail(graph, result);
  if (rotation != nullptr) {
    trail.step(kRotaryHeads);
  }
  // Attention itself reads heads that are only transposed.
  if ((rotation == nullptr && result == factor) || !trail.pass_transpose(heads_to_front())) {
    return std::nullopt;
  }
  const Dims& apart = *trail.type().shape;
  if (!all_numbers({apart[2], apart[3]}) || apart[2] * apart[3] == 0 ||
      !can_split_heads(trail.type().dtype) || !trail.pass_view() ||
      trail.type().shape != Dims{apart[0], apart[1], apart[2] * apart[3]}) {
    return std::nullopt;
  }
  HeadCopy copy{result, rotation, trail.value(), 0, apart[2].number(), apart[3].number(), {}};
  trail.add_origins(copy.origin);
  if (const std::optional<Columns> part = find_columns(graph, copy.matrix);
      part && part->step == 1) {
    copy.matrix = part->whole;
    copy.first = part->first;
  }
  return copy;
}

class CopyMerger {
 public:
  explicit CopyMerger(Graph& graph) : graph_(graph) {}

  void run() {
    const std::vector<NodeId> order = graph_.schedule();
    turns_.resize(graph_.node_count());
    for (size_t turn = 0; turn < order.size(); ++turn) {
      turns_[order[turn]] = turn;
    }
    for (const NodeId id : order) {
      if (graph_.node(id).op == "Attention") {
        merge_before(graph_.node(id));
      }
    }
  }

 private:
  /// Each turn merges the first copy that is left with those that can share its step.
  void merge_before(const Node& attention) {
    for (size_t turn = 0; turn < kFactors.size(); ++turn) {
      std::vector<HeadCopy> group;
      for (const size_t input : kFactors) {
        std::optional<HeadCopy> copy = find_copy(graph_, attention.inputs[input]);
        if (copy && (group.empty() || can_join(group, *copy))) {
          group.push_back(std::move(*copy));
        }
      }
      if (!group.empty()) {
        replace(group);
      }
    }
  }

  /// Whether `value` is known not to be computed from `other`.
  bool comes_before(ValueId value, ValueId other) const {
    const auto own = static_cast<size_t>(graph_.value(value).producer);
    const auto later = static_cast<size_t>(graph_.value(other).producer);
    return graph_.value(value).producer == kAbsent ||
           (std::max(own, later) < turns_.size() && turns_[own] < turns_[later]);
  }

  /// Only the first of a group may bring a rotation.
  bool can_join(const std::vector<HeadCopy>& group, const HeadCopy& copy) const {
    const HeadCopy& first = group.front();
    if (copy.matrix != first.matrix || copy.depth != first.depth ||
        std::ranges::count(group, copy.result, &HeadCopy::result) > 0) {
      return false;
    }
    if (first.rotation == nullptr) {
      return copy.rotation == nullptr;
    }
    const auto fits_table = [&](size_t input) {
      const ValueId table = first.rotation->inputs[input];
      return copy.rotation != nullptr ? copy.rotation->inputs[input] == table
                                      : comes_before(table, copy.result);
    };
    const auto has_same = [&](std::string_view name) {
      return copy.rotation == nullptr || copy.rotation->attributes.integer(name, 0) ==
                                             first.rotation->attributes.integer(name, 0);
    };
    return fits_table(kRotaryCosines) && fits_table(kRotarySines) && has_same("turned") &&
           has_same("interleaved");
  }

  void replace(const std::vector<HeadCopy>& group) {
    const HeadCopy& first = group.front();
    Node node = first.rotation != nullptr ? *first.rotation : Node{};
    node.op = kSplitHeadsOp;
    node.set_input(kRotaryHeads, first.matrix);
    Origin origin{graph_.node(graph_.value(first.result).producer).origin.text};
    Integers parts;
    for (const HeadCopy& copy : group) {
      origin.merge(copy.origin);
      parts.insert(parts.end(), {copy.first, copy.heads, copy.rotation != nullptr ? 1 : 0});
    }
    node.attributes.set("parts", parts);
    node.attributes.set("depth", first.depth);
    const std::vector<ValueId>& results =
        Builder(graph_, origin).add_node(std::move(node), group.size());
    for (size_t i = 0; i < group.size(); ++i) {
      graph_.replace(group[i].result, results[i]);
    }
  }

  Graph& graph_;
  /// Each old node's place in the schedule.
  std::vector<size_t> turns_;
};

}  // namespace

void merge_projections(Graph& graph) {
  for (const NodeId id : graph.schedule()) {
    if (const Node& node = graph.node(id); node.op == "Attention") {
      std::array<ValueId, kFactors.size()> sources{};
      std::ranges::transform(kFactors, sources.begin(), [&](size_t input) {
        return before_head_work(graph, node.inputs[input]);
      });
      merge_products(graph, sources);
    }
  }
}

void merge_head_copies(Graph& graph) { CopyMerger(graph).run(); }

}  // namespace tiercel
