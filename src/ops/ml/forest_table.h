// The form in which a forest is walked: forest_table.cc builds it and forest.cc reads it.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "ops/ml/forest.h"

namespace tiercel {

/// T is the type of the features.
template <class T>
struct ForestTable {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

  /// In `Node::feature`, marks a node that tests for membership of a set.
  static constexpr uint32_t kTestsSet = 1U << 31;

  /// A step goes to `next`, or to the node after it if `(feature ^ operand) <= threshold`. With the
  /// sign bit as the operand, and the children in either order, that expresses all four
  /// inequalities with a NaN going either way. A leaf has a NaN threshold and is its own `next`, so
  /// walks of different lengths can go in step.
  struct Node {
    T threshold;
    /// The sign bit or 0; for a set test, its place in `sets`; for a leaf, its first in `votes`.
    Bits operand;
    uint32_t feature;
    uint32_t next;
  };

  struct Set {
    Range members;  ///< A sorted part of `members`.
    bool has_nan;
  };

  /// Every leaf has at least one, if need be one that changes nothing.
  struct Vote {
    double weight;
    uint32_t target;
    bool is_last;
  };

  struct Tree {
    uint32_t root;
    uint32_t depth;
    bool has_sets;
  };

  explicit ForestTable(const ForestDescription& description);

  bool sums() const { return aggregate == Aggregate::kSum || aggregate == Aggregate::kAverage; }

  std::vector<Tree> trees;
  std::vector<Node> nodes;
  std::vector<Set> sets;
  std::vector<T> members;
  std::vector<Vote> votes;
  int64_t features = 0;
  int64_t targets;
  Aggregate aggregate;
};

}  // namespace tiercel
