// Which of the user's nodes a node of the IR stands for.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace tiercel {

struct NodeInfo;

struct Origin {
  /// How messages speak of it: "node 'stem' (Conv)".
  std::string text;
  /// Several after a fusion, each after those that it reads.
  std::vector<std::shared_ptr<const NodeInfo>> nodes = {};

  /// Adds the nodes of one that comes later. A very long chain keeps its start and its end.
  void merge(const Origin& later);
};

}  // namespace tiercel
