// Walks a forest. Each step waits for two loads and a comparison, so several independent walks go
// in step: those of several rows through one tree, or those of one row through several trees.
#include "ops/ml/forest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "ops/ml/forest_table.h"

namespace tiercel {
namespace {

constexpr int kWalks = 8;
/// Few walks end sooner, so these steps are taken without asking whether all have.
constexpr uint32_t kBlindSteps = 6;
/// A block of rows should stay in the level 2 cache while the trees pass over it.
constexpr int64_t kBlockBytes = 128 << 10;
constexpr int64_t kStepCost = 4;

template <class T>
class TypedForest final : public Forest {
  using Table = ForestTable<T>;
  using Node = typename Table::Node;
  using Tree = typename Table::Tree;
  using Positions = std::array<uint32_t, kWalks>;

 public:
  explicit TypedForest(const ForestDescription& description) : table_(description) {
    for (size_t i = 0; i < table_.trees.size(); ++i) {
      const Tree& tree = table_.trees[i];
      if (i % kWalks == 0) {
        groups_.emplace_back().roots.fill(tree.root);
      }
      Group& group = groups_.back();
      group.roots[group.count++] = tree.root;
      group.depth = std::max(group.depth, tree.depth);
      group.has_sets = group.has_sets || tree.has_sets;
      cost_ += (int64_t{tree.depth} + 1) * kStepCost;
    }
  }

  int64_t features() const override { return table_.features; }
  int64_t cost() const override { return cost_; }

  void evaluate(const void* matrix, int64_t width, Range rows, double* totals) const override {
    const int64_t targets = table_.targets;
    const std::span<double> all_totals(totals, rows.size() * targets);
    std::fill(all_totals.begin(), all_totals.end(),
              table_.sums() ? 0 : std::numeric_limits<double>::quiet_NaN());
    const T* first = static_cast<const T*>(matrix) + rows.begin * width;
    const int64_t row_bytes = width * int64_t{sizeof(T)} + targets * int64_t{sizeof(double)};
    const int64_t block = round_up(std::max<int64_t>(kBlockBytes / row_bytes, 64), kWalks);
    const int64_t whole = rows.size() / kWalks * kWalks;
    for (int64_t row = 0; row < whole; row += block) {
      walk_block(first + row * width, width, std::min(block, whole - row), totals + row * targets);
    }
    for (const Group& group : groups_) {
      for (int64_t row = whole; row < rows.size(); ++row) {
        walk_row(group, first + row * width, totals + row * targets);
      }
    }
    if (table_.aggregate == Aggregate::kAverage && !table_.trees.empty()) {
      for (double& total : all_totals) {
        total /= static_cast<double>(table_.trees.size());
      }
    } else if (!table_.sums()) {
      std::replace_if(
          all_totals.begin(), all_totals.end(), [](double total) { return std::isnan(total); }, 0);
    }
  }

 private:
  /// Trees that one row walks together. Spare walks repeat the first.
  struct Group {
    Positions roots = {};
    int count = 0;
    uint32_t depth = 0;
    bool has_sets = false;
  };

  void walk_block(const T* first, int64_t width, int64_t rows, double* totals) const {
    const int64_t targets = table_.targets;
    for (const Tree& tree : table_.trees) {
      for (int64_t row = 0; row < rows; row += kWalks) {
        Positions positions;
        positions.fill(tree.root);
        const T* features = first + row * width;
        positions = tree.has_sets ? walk<true>(positions, tree.depth, features, width)
                                  : walk<false>(positions, tree.depth, features, width);
        add_votes(positions, kWalks, totals + row * targets, targets);
      }
    }
  }

  void walk_row(const Group& group, const T* features, double* totals) const {
    const Positions leaves = group.has_sets ? walk<true>(group.roots, group.depth, features, 0)
                                            : walk<false>(group.roots, group.depth, features, 0);
    add_votes(leaves, group.count, totals, 0);
  }

  /// The leaves that the walks reach. Walk i reads the features at `features + i * stride`.
  template <bool kHasSets>
  [[gnu::always_inline]] Positions walk(Positions positions, uint32_t depth, const T* features,
                                        int64_t stride) const {
    const Node* nodes = table_.nodes.data();
    const uint32_t blind = std::min(depth, kBlindSteps);
    for (uint32_t level = 0; level < blind; ++level) {
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) {
        positions[i] = step<kHasSets>(nodes[positions[i]], features + i * stride);
      }
    }
    uint32_t moved = 1;
    for (uint32_t level = blind; level < depth && moved != 0; ++level) {
      moved = 0;
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) {
        const uint32_t next = step<kHasSets>(nodes[positions[i]], features + i * stride);
        moved |= next ^ positions[i];
        positions[i] = next;
      }
    }
    return positions;
  }

  template <bool kHasSets>
  [[gnu::always_inline]] uint32_t step(const Node& node, const T* features) const {
    if (kHasSets && (node.feature & Table::kTestsSet) != 0) {
      return node.next + is_member(node, features[node.feature & ~Table::kTestsSet]);
    }
    const auto bits = std::bit_cast<typename Table::Bits>(features[node.feature]);
    return node.next +
           static_cast<uint32_t>(std::bit_cast<T>(bits ^ node.operand) <= node.threshold);
  }

  [[gnu::noinline]] bool is_member(const Node& node, T value) const {
    const auto& set = table_.sets[node.operand];
    const T* members = table_.members.data() + set.members.begin;
    if (std::isnan(value)) {
      return set.has_nan;
    }
    return set.members.size() == 1
               ? value == *members
               : std::binary_search(members, members + set.members.size(), value);
  }

  /// The votes of leaf i go to the totals at `totals + i * stride`.
  [[gnu::always_inline]] void add_votes(const Positions& leaves, int count, double* totals,
                                        int64_t stride) const {
    if (!table_.sums()) {
      keep_extremes(leaves, count, totals, stride);
      return;
    }
    const Node* nodes = table_.nodes.data();
    const auto* votes = table_.votes.data();
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) {
      const auto* vote = votes + nodes[leaves[i]].operand;
      double* row = totals + i * stride;
      row[vote->target] += vote->weight;
      while (!vote->is_last) {
        ++vote;
        row[vote->target] += vote->weight;
      }
    }
  }

  /// NaN stands for a target without votes, and fmin and fmax pass over it.
  void keep_extremes(Positions leaves, int count, double* totals, int64_t stride) const {
    for (int i = 0; i < count; ++i) {
      const auto* vote = &table_.votes[table_.nodes[leaves[i]].operand];
      do {
        double& total = totals[i * stride + vote->target];
        total = table_.aggregate == Aggregate::kMin ? std::fmin(total, vote->weight)
                                                    : std::fmax(total, vote->weight);
      } while (!(vote++)->is_last);
    }
  }

  Table table_;
  std::vector<Group> groups_;
  int64_t cost_ = 0;
};

}  // namespace

std::unique_ptr<const Forest> Forest::build(const ForestDescription& description,
                                            bool compares_doubles) {
  if (compares_doubles) {
    return std::make_unique<TypedForest<double>>(description);
  }
  return std::make_unique<TypedForest<float>>(description);
}

}  // namespace tiercel
