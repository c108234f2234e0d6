#include "ops/ml/tree_attributes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "ops/lookup.h"

namespace tiercel {
namespace {

using Link = ForestDescription::Link;

/// In the order of SplitMode.
constexpr auto kModeNames = std::to_array<std::string_view>(
    {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});
constexpr std::string_view kLeafName = "LEAF";

void require_length(std::string_view name, size_t found, size_t expected) {
  require(found == expected, "expected the attribute '{}' to have {} entries, found {}", name,
          expected, found);
}

std::span<const int64_t> integers(const Attributes& attributes, std::string_view name,
                                  size_t count) {
  const std::span<const int64_t> list = attributes.integers(name);
  require_length(name, list.size(), count);
  return list;
}

std::vector<double> reals(const Attributes& attributes, const std::string& name, size_t count) {
  std::vector<double> list = reals_or_tensor(attributes, name);
  require_length(name, list.size(), count);
  return list;
}

/// The lists that both forms have, with an entry for each node.
struct NodeLists {
  NodeLists(const Attributes& attributes, const std::string& thresholds_name)
      : features(attributes.integers("nodes_featureids")),
        thresholds(reals(attributes, thresholds_name, size())),
        true_ids(integers(attributes, "nodes_truenodeids", size())),
        false_ids(integers(attributes, "nodes_falsenodeids", size())),
        missing(attributes.integers("nodes_missing_value_tracks_true")) {
    if (!missing.empty()) {
      require_length("nodes_missing_value_tracks_true", missing.size(), size());
    }
  }

  size_t size() const { return features.size(); }

  ForestDescription::Branch branch(size_t node, SplitMode mode, Link if_true, Link if_false) const {
    const bool is_true_if_missing = !missing.empty() && missing[node] != 0;
    return {mode, is_true_if_missing, features[node], thresholds[node], if_true, if_false};
  }

  std::span<const int64_t> features;
  std::vector<double> thresholds;
  std::span<const int64_t> true_ids;
  std::span<const int64_t> false_ids;
  std::span<const int64_t> missing;
};

/// Finds a node's place in the lists from its tree's id and its own.
class NodesById {
 public:
  NodesById(std::span<const int64_t> trees, std::span<const int64_t> nodes) {
    entries_.reserve(trees.size());
    for (size_t i = 0; i < trees.size(); ++i) {
      entries_.push_back({{trees[i], nodes[i]}, i});
    }
    if (!std::is_sorted(entries_.begin(), entries_.end())) {
      std::sort(entries_.begin(), entries_.end());
    }
    for (size_t i = 1; i < entries_.size(); ++i) {
      const Key& key = entries_[i].first;
      require(key != entries_[i - 1].first, "tree {} has two nodes with the id {}", key.first,
              key.second);
    }
  }

  size_t find(int64_t tree, int64_t node) {
    const Key key{tree, node};
    // Ids mostly count up within a tree, so the last node found tells where this one is.
    last_ += static_cast<size_t>(node) - static_cast<size_t>(last_node_);
    last_node_ = node;
    if (last_ >= entries_.size() || entries_[last_].first != key) {
      last_ = std::lower_bound(entries_.begin(), entries_.end(), Entry{key, 0}) - entries_.begin();
      require(last_ < entries_.size() && entries_[last_].first == key,
              "tree {} has no node with the id {}", tree, node);
    }
    return entries_[last_].second;
  }

 private:
  using Key = std::pair<int64_t, int64_t>;
  using Entry = std::pair<Key, size_t>;

  std::vector<Entry> entries_;
  size_t last_ = 0;
  int64_t last_node_ = 0;
};

SplitMode mode_named(std::string_view name) {
  const auto* found = std::find(kModeNames.begin(), kModeNames.end(), name);
  if (found == kModeNames.end()) {
    fail(ErrorCode::kInvalidArgument, "expected a node's mode to be one of {}, {}; found '{}'",
         join(kModeNames), kLeafName, name);
  }
  return static_cast<SplitMode>(found - kModeNames.begin());
}

/// The root of a tree is the first of its nodes that has no parent.
std::vector<Link> find_roots(std::span<const int64_t> trees, const std::vector<Link>& links,
                             const std::vector<bool>& has_parent) {
  std::vector<Link> roots;
  std::unordered_set<int64_t> rooted;
  for (size_t i = 0; i < trees.size(); ++i) {
    if (!has_parent[i] && rooted.insert(trees[i]).second) {
      roots.push_back(links[i]);
    }
  }
  for (const int64_t tree : trees) {
    require(rooted.contains(tree), "tree {} has no root: its nodes form a cycle", tree);
  }
  return roots;
}

/// Gives each kMember branch its run of the members, which NaNs separate.
void assign_members(ForestDescription& forest) {
  const std::vector<double>& members = forest.members;
  auto next = members.begin();
  int64_t sets = 0;
  for (ForestDescription::Branch& branch : forest.branches) {
    if (branch.mode == SplitMode::kMember) {
      require(next != members.end(),
              "expected 'membership_values' to have a set for each BRANCH_MEMBER, found only {}",
              sets);
      const auto end = std::find_if(next, members.end(), [](double x) { return std::isnan(x); });
      branch.members = {next - members.begin(), end - members.begin()};
      next = end == members.end() ? end : end + 1;
      ++sets;
    }
  }
  require(next == members.end(), "expected 'membership_values' to have {} sets, found more", sets);
}

}  // namespace

std::vector<double> reals_or_tensor(const Attributes& attributes, const std::string& name) {
  const std::string tensor_name = name + "_as_tensor";
  if (!attributes.has(name) && !attributes.has(tensor_name)) {
    return {};
  }
  const std::string_view given = only_attribute(attributes, {name, tensor_name});
  const Tensor list = attribute_as_list(attributes, given);
  require(list.dtype() != DType::kString, "expected the attribute '{}' to hold numbers, found {}",
          given, list.dtype());
  return to_vector<double>(list);
}

ForestDescription describe_trees_by_id(const Attributes& attributes, const std::string& votes) {
  const NodeLists nodes(attributes, "nodes_values");
  const std::span<const int64_t> trees = integers(attributes, "nodes_treeids", nodes.size());
  const std::span<const std::string> modes = attributes.strings("nodes_modes");
  require_length("nodes_modes", modes.size(), nodes.size());
  NodesById by_id(trees, integers(attributes, "nodes_nodeids", nodes.size()));

  ForestDescription forest;
  std::vector<Link> links;
  int64_t branches = 0;
  for (const std::string& mode : modes) {
    const bool is_leaf = mode == kLeafName;
    links.push_back({is_leaf, is_leaf ? forest.leaves++ : branches++});
  }
  forest.branches.reserve(branches);
  std::vector<bool> has_parent(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!links[i].is_leaf) {
      const SplitMode mode = mode_named(modes[i]);
      const size_t if_true = by_id.find(trees[i], nodes.true_ids[i]);
      const size_t if_false = by_id.find(trees[i], nodes.false_ids[i]);
      has_parent[if_true] = true;
      has_parent[if_false] = true;
      forest.branches.push_back(nodes.branch(i, mode, links[if_true], links[if_false]));
    }
  }
  forest.roots = find_roots(trees, links, has_parent);

  const std::span<const int64_t> targets = attributes.integers(votes + "ids");
  const auto vote_trees = integers(attributes, votes + "treeids", targets.size());
  const auto vote_nodes = integers(attributes, votes + "nodeids", targets.size());
  const std::vector<double> weights = reals(attributes, votes + "weights", targets.size());
  forest.votes.reserve(targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    // Old converters gave weights to branches too, where no walk ends.
    if (const Link link = links[by_id.find(vote_trees[i], vote_nodes[i])]; link.is_leaf) {
      forest.votes.push_back({link.index, targets[i], weights[i]});
    }
  }
  return forest;
}

ForestDescription describe_trees_by_position(const Attributes& attributes) {
  const NodeLists nodes(attributes, "nodes_splits");
  const auto true_is_leaf = integers(attributes, "nodes_trueleafs", nodes.size());
  const auto false_is_leaf = integers(attributes, "nodes_falseleafs", nodes.size());
  const std::vector<double> modes = reals(attributes, "nodes_modes", nodes.size());

  ForestDescription forest;
  forest.branches.reserve(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    require(modes[i] >= 0 && modes[i] <= static_cast<int>(SplitMode::kMember),
            "expected a node's mode from 0 to 6, found {}", modes[i]);
    forest.branches.push_back(nodes.branch(i, static_cast<SplitMode>(static_cast<int>(modes[i])),
                                           {true_is_leaf[i] != 0, nodes.true_ids[i]},
                                           {false_is_leaf[i] != 0, nodes.false_ids[i]}));
  }
  forest.members = reals_or_tensor(attributes, "membership_values");
  assign_members(forest);
  for (const int64_t root : attributes.get<Integers>("tree_roots")) {
    forest.roots.push_back({false, root});
  }

  const std::span<const int64_t> targets = attributes.integers("leaf_targetids");
  const std::vector<double> weights = reals(attributes, "leaf_weights", targets.size());
  forest.leaves = std::ssize(targets);
  for (int64_t leaf = 0; leaf < forest.leaves; ++leaf) {
    forest.votes.push_back({leaf, targets[leaf], weights[leaf]});
  }
  return forest;
}

void erase_tree_lists(Attributes& attributes) {
  std::vector<std::string> names;
  for (const auto& [name, value] : attributes.entries()) {
    for (const std::string_view start : {"nodes_", "class_", "target_", "leaf_", "membership_"}) {
      if (name.starts_with(start)) {
        names.push_back(name);
      }
    }
  }
  for (const std::string& name : names) {
    attributes.erase(name);
  }
}

}  // namespace tiercel
