// Patterns that read like formulas, and the driver that rewrites a graph with them.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "ops/builder.h"

namespace tiercel::pattern {

/// Matches a value. A label that occurs twice must match the same value both times.
struct Pattern {
  enum class Kind { kAny, kConstant, kScalar, kOp };

  Kind kind = Kind::kAny;
  std::string_view label = {};
  double number = 0;
  /// The operators allowed; empty allows all.
  std::vector<std::string_view> ops = {};
  /// For the node's first inputs; it may have more.
  std::vector<Pattern> inputs = {};

  Pattern as(std::string_view name) const;
};

Pattern any(std::string_view label);
Pattern constant(std::string_view label);
/// A constant whose one element is exactly `number`.
Pattern scalar(double number);
/// The output of a node that has only one.
Pattern op(std::string_view name, std::vector<Pattern> inputs = {});
Pattern one_of(std::vector<std::string_view> names, std::vector<Pattern> inputs = {});

/// Sums and products match with their operands in either order.
Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);

struct Match {
  const Graph* graph;
  std::vector<std::pair<std::string_view, ValueId>> labels = {};
  /// The matched nodes, the root first.
  std::vector<NodeId> nodes = {};

  ValueId operator[](std::string_view label) const;
  const Node& root() const { return graph->node(nodes.front()); }
  const Node& node(std::string_view label) const;
};

/// The value that replaces the root's output, or nothing to decline.
using Replacement = std::optional<ValueId>;

enum class Sharing {
  /// Nothing outside the match may use the nodes inside it, since their work would be done twice.
  kExclusive,
  kAllowed,
};

struct Rule {
  Pattern pattern;
  Replacement (*rewrite)(const Match&, Builder&);
  Sharing sharing = Sharing::kExclusive;
};

/// Tries the rules, in order, on each node and then on what replaces it. A replacement is dropped
/// unless it is known to have the type and shape of the original, so a rule need not mind constants
/// that would broadcast the result to a larger shape.
void apply_rules(Graph& graph, std::span<const Rule> rules);

}  // namespace tiercel::pattern
