#include "ops/ml/forest_table.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

namespace tiercel {
namespace {

using Branch = ForestDescription::Branch;
using Link = ForestDescription::Link;

/// Keeps every position in the table, and every feature, below 2^31.
constexpr int64_t kMaxCount = int64_t{1} << 29;

void check_link(const ForestDescription& forest, Link link) {
  const int64_t count = link.is_leaf ? forest.leaves : std::ssize(forest.branches);
  require(link.index >= 0 && link.index < count, "expected a {} from 0 to {}, found {}",
          link.is_leaf ? "leaf" : "node", count - 1, link.index);
}

void check_ranges(const ForestDescription& forest) {
  const int64_t largest = std::max({std::ssize(forest.roots), std::ssize(forest.branches),
                                    std::ssize(forest.votes), forest.leaves});
  require(largest <= kMaxCount, "expected at most {} nodes and votes, found {}", kMaxCount,
          largest);
  require(forest.targets >= 1 && forest.targets <= kMaxCount,
          "expected from 1 to {} targets, found {}", kMaxCount, forest.targets);
  for (const Link root : forest.roots) {
    check_link(forest, root);
  }
  for (const Branch& branch : forest.branches) {
    check_link(forest, branch.if_true);
    check_link(forest, branch.if_false);
    require(branch.feature >= 0 && branch.feature < kMaxCount,
            "expected a feature from 0 to {}, found {}", kMaxCount - 1, branch.feature);
  }
  for (const ForestDescription::Vote& vote : forest.votes) {
    check_link(forest, {true, vote.leaf});
    require(vote.target >= 0 && vote.target < forest.targets,
            "expected a class or target from 0 to {}, found {}", forest.targets - 1, vote.target);
  }
}

bool tests_set(const Branch& branch) { return branch.mode >= SplitMode::kEqual; }

/// The T for which `x <= result` means `x <= bound`, or `x < bound` if strict.
template <class T>
T inclusive_bound(double bound, bool is_strict) {
  constexpr T kLowest = -std::numeric_limits<T>::infinity();
  if (is_strict && bound == kLowest) {
    return std::numeric_limits<T>::quiet_NaN();
  }
  const auto nearest = static_cast<T>(bound);
  const bool too_high = is_strict ? nearest >= bound : nearest > bound;
  return too_high ? std::nextafter(nearest, kLowest) : nearest;
}

/// Gives each branch two neighbouring nodes for its children, in depth-first order. A child is
/// copied into the pair of each of its parents, but has only one pair itself, so shared subtrees
/// stay shared.
template <class T>
class TableBuilder {
  using Table = ForestTable<T>;
  using Node = typename Table::Node;
  using Bits = typename Table::Bits;

 public:
  TableBuilder(const ForestDescription& forest, Table& table)
      : forest_(forest), table_(table), placed_(forest.branches.size()) {}

  void build() {
    add_votes();
    table_.nodes.reserve(2 * forest_.branches.size() + forest_.roots.size());
    for (const Link root : forest_.roots) {
      const auto slot = static_cast<uint32_t>(table_.nodes.size());
      table_.nodes.emplace_back();
      if (!root.is_leaf) {
        place_subtree(root.index);
      }
      const Placed placed = fill(slot, root);
      table_.trees.push_back({slot, placed.depth, placed.has_sets});
    }
    // No walk reaches the rest, but a cycle there may have hidden a tree's true root.
    for (int64_t branch = 0; branch < std::ssize(placed_); ++branch) {
      if (placed_[branch].progress == Progress::kUnseen) {
        place_subtree(branch);
      }
    }
  }

 private:
  enum class Progress : uint8_t { kUnseen, kOnPath, kDone };

  struct Placed {
    Node node = {};
    uint32_t depth = 0;
    bool has_sets = false;
    Progress progress = Progress::kUnseen;
  };

  void add_votes() {
    std::vector<ForestDescription::Vote> votes;
    // Most weights of a forest's classes are 0, and adding them changes nothing.
    std::copy_if(forest_.votes.begin(), forest_.votes.end(), std::back_inserter(votes),
                 [&](const auto& vote) { return vote.weight != 0 || !table_.sums(); });
    std::stable_sort(votes.begin(), votes.end(),
                     [](const auto& a, const auto& b) { return a.leaf < b.leaf; });
    const double neutral = table_.sums() ? 0 : std::numeric_limits<double>::quiet_NaN();
    table_.votes.reserve(votes.size() + 1);
    table_.votes.push_back({neutral, 0, true});
    first_votes_.assign(forest_.leaves, 0);
    for (const auto& vote : votes) {
      if (first_votes_[vote.leaf] == 0) {
        first_votes_[vote.leaf] = static_cast<uint32_t>(table_.votes.size());
      } else {
        table_.votes.back().is_last = false;
      }
      table_.votes.push_back({vote.weight, static_cast<uint32_t>(vote.target), true});
    }
  }

  /// Keeps its own stack, since a tree may be as deep as it is large.
  void place_subtree(int64_t root) {
    std::vector<int64_t> pending{root};
    while (!pending.empty()) {
      const Branch& branch = forest_.branches[pending.back()];
      Placed& placed = placed_[pending.back()];
      if (placed.progress != Progress::kUnseen) {
        if (placed.progress == Progress::kOnPath) {
          finish(branch, placed);
        }
        pending.pop_back();
        continue;
      }
      placed.progress = Progress::kOnPath;
      placed.node.next = static_cast<uint32_t>(table_.nodes.size());
      table_.nodes.resize(table_.nodes.size() + 2);
      for (const Link child : {branch.if_false, branch.if_true}) {
        if (!child.is_leaf) {
          require(placed_[child.index].progress != Progress::kOnPath,
                  "expected trees, found nodes that form a cycle");
          pending.push_back(child.index);
        }
      }
    }
  }

  /// Both children have been placed.
  void finish(const Branch& branch, Placed& placed) {
    Node& node = placed.node;
    node.feature = static_cast<uint32_t>(branch.feature);
    table_.features = std::max(table_.features, branch.feature + 1);
    const bool negates = tests_set(branch) ? make_set_test(branch, node) : make_bound(branch, node);
    const Placed first = fill(node.next, negates ? branch.if_true : branch.if_false);
    const Placed second = fill(node.next + 1, negates ? branch.if_false : branch.if_true);
    placed.depth = std::max(first.depth, second.depth) + 1;
    placed.has_sets = tests_set(branch) || first.has_sets || second.has_sets;
    placed.progress = Progress::kDone;
  }

  Placed fill(uint32_t slot, Link link) {
    const Placed placed =
        link.is_leaf
            ? Placed{{std::numeric_limits<T>::quiet_NaN(), first_votes_[link.index], 0, slot}}
            : placed_[link.index];
    table_.nodes[slot] = placed.node;
    return placed;
  }

  /// A NaN fails a node's test, so where it takes the true branch the node tests the opposite of
  /// the condition. Returns whether it does.
  static bool make_bound(const Branch& branch, Node& node) {
    const bool negates = branch.is_true_if_missing;
    const bool is_lower = (branch.mode >= SplitMode::kGreaterEqual) != negates;
    const bool is_strict =
        (branch.mode == SplitMode::kLess || branch.mode == SplitMode::kGreater) != negates;
    node.operand = is_lower ? std::bit_cast<Bits>(-T{0}) : 0;
    node.threshold =
        negates && std::isnan(branch.threshold)
            ? std::numeric_limits<T>::infinity()
            : inclusive_bound<T>(is_lower ? -branch.threshold : branch.threshold, is_strict);
    return negates;
  }

  /// Returns whether the node tests the opposite of the condition.
  bool make_set_test(const Branch& branch, Node& node) {
    const bool negates = branch.mode == SplitMode::kNotEqual;
    const std::span<const double> given =
        branch.mode == SplitMode::kMember
            ? std::span(forest_.members).subspan(branch.members.begin, branch.members.size())
            : std::span(&branch.threshold, 1);
    std::vector<T>& members = table_.members;
    const int64_t first = std::ssize(members);
    for (const double member : given) {
      if (static_cast<T>(member) == member) {
        members.push_back(static_cast<T>(member));
      }
    }
    std::sort(members.begin() + first, members.end());
    node.feature |= Table::kTestsSet;
    node.operand = static_cast<Bits>(table_.sets.size());
    table_.sets.push_back({{first, std::ssize(members)}, branch.is_true_if_missing != negates});
    return negates;
  }

  const ForestDescription& forest_;
  Table& table_;
  std::vector<Placed> placed_;
  std::vector<uint32_t> first_votes_;
};

}  // namespace

template <class T>
ForestTable<T>::ForestTable(const ForestDescription& description)
    : targets(description.targets), aggregate(description.aggregate) {
  check_ranges(description);
  TableBuilder<T>(description, *this).build();
}

template struct ForestTable<float>;
template struct ForestTable<double>;

}  // namespace tiercel
