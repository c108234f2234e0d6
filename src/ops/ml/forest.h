// Decision trees as a compact table that rows of features walk without branching.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/integer.h"

namespace tiercel {

/// Numbered as in TreeEnsemble, like the next.
enum class SplitMode { kLessEqual, kLess, kGreaterEqual, kGreater, kEqual, kNotEqual, kMember };
enum class Aggregate { kAverage, kSum, kMin, kMax };

/// Trees as any of the operators gives them. Nothing in it has been checked.
struct ForestDescription {
  /// A position among the branches or among the leaves. Several links may lead to the same.
  struct Link {
    bool is_leaf;
    int64_t index;
  };

  struct Branch {
    SplitMode mode;
    bool is_true_if_missing;
    int64_t feature;
    double threshold;
    Link if_true;
    Link if_false;
    Range members = {};  ///< In `members`, for kMember.
  };

  /// A leaf may have any number of these.
  struct Vote {
    int64_t leaf;
    int64_t target;
    double weight;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<double> members;
  std::vector<Vote> votes;
  int64_t leaves = 0;
  int64_t targets = 1;
  Aggregate aggregate = Aggregate::kSum;
};

class Forest {
 public:
  /// Throws if a link or a target is out of range, or if the links make a cycle. The forest reads
  /// float64 features if `compares_doubles`, else float32.
  static std::unique_ptr<const Forest> build(const ForestDescription& description,
                                             bool compares_doubles);

  virtual ~Forest() = default;

  /// The fewest features that a row must have.
  virtual int64_t features() const = 0;
  /// About how many simple operations a row takes.
  virtual int64_t cost() const = 0;

  /// Aggregates the votes for `rows` of a matrix of `width` columns into `totals`, which starts at
  /// the first of these rows. A target without votes gets 0. A row's votes are always taken in the
  /// order of the trees, so its totals do not depend on the rows that come with it.
  virtual void evaluate(const void* matrix, int64_t width, Range rows, double* totals) const = 0;
};

}  // namespace tiercel
