#include "ir/origin.h"

#include <algorithm>

namespace tiercel {

void Origin::merge(const Origin& later) {
  constexpr size_t kMaxNodes = 32;
  for (const auto& node : later.nodes) {
    if (std::find(nodes.begin(), nodes.end(), node) == nodes.end()) {
      nodes.resize(std::min(nodes.size(), kMaxNodes - 1));
      nodes.push_back(node);
    }
  }
}

}  // namespace tiercel
